// Tenon's runtime as a C library: load a module, look at its signatures, and call its functions on
// your own buffers.
//
// A function that can fail returns null, or an error that the caller frees. A pointer may be null
// only where that is said. Strings end with a zero, and those that the library returns live as
// long as the object that they came from. Every object may be used from several threads at once,
// except by the functions that change or free it.
//
// A program that is built against this header runs with every later library. The structs that
// stand in arrays never change, TenonSignature may grow at its end, and there may be more
// functions, causes and element types.
//
// A module holds native code, so it deserves the trust that one gives a program.

#pragma once

#include <stddef.h>
#include <stdint.h>

// Counts up with each release that adds to this header.
#define TENON_API_VERSION 1

// A size that is known only in a call.
#define TENON_DYNAMIC -1

// The kinds of failure.
typedef enum {
  // The number or the element types of the tensors are not the signature's.
  TENON_CAUSE_ARGUMENT_TYPE = 1,
  // A shape or a value does not fit, a name is unknown, or a pointer is null.
  TENON_CAUSE_INVALID_ARGUMENT,
  // A result does not fit its buffer, whose `bytes` now says what it takes.
  TENON_CAUSE_BUFFER_TOO_SMALL,
  // The module cannot be read, is damaged, or breaks a rule.
  TENON_CAUSE_INVALID_MODULE,
  // A driver, a device or a feature is missing here.
  TENON_CAUSE_UNAVAILABLE,
  // The host or the device has too little memory.
  TENON_CAUSE_OUT_OF_MEMORY,
  // The program stopped itself, as with an assertion.
  TENON_CAUSE_PROGRAM,
  // The device or its driver failed.
  TENON_CAUSE_DEVICE,
  // A bug in Tenon.
  TENON_CAUSE_BUG,
} TenonCause;

// Why a function failed.
typedef struct TenonError TenonError;

// A public function. It lives as long as its program.
typedef struct TenonFunction TenonFunction;

// A module that is loaded on a device. It may outlive its runtime.
typedef struct TenonProgram TenonProgram;

// The drivers, and the devices that have been opened.
typedef struct TenonRuntime TenonRuntime;

// One of the constants `TENON_I1` to `TENON_COMPLEX_F64`. An element of fewer than eight bits
// takes a whole byte.
typedef uint32_t TenonElement;

// An argument: dense and row-major. On the CPU it is read where it lies, if that is aligned for
// its elements.
typedef struct {
  TenonElement element;
  size_t rank;
  const int64_t *shape;
  const void *data;
  // What `data` holds, which must be just what the type takes.
  size_t bytes;
} TenonTensor;

// The place for a result. On the CPU, kernels write straight into one that starts at a multiple of
// 64 bytes.
typedef struct {
  void *data;
  // The bytes that `data` has room for.
  size_t capacity;
  // Null, or room for the result's rank. The call sets it.
  int64_t *shape;
  // The call sets it to what the result takes.
  size_t bytes;
} TenonBuffer;

// A dense, row-major tensor's type.
typedef struct {
  TenonElement element;
  size_t rank;
  const int64_t *shape;
  // The room that it takes. Zero if a size is `TENON_DYNAMIC`.
  size_t bytes;
} TenonType;

// What a function takes and returns.
typedef struct {
  const char *name;
  // All of it, as in "@main(2x?xf32, i32) -> (2xf32)".
  const char *text;
  const TenonType *arguments;
  size_t argument_count;
  const TenonType *results;
  size_t result_count;
} TenonSignature;

#define TENON_I1 0

#define TENON_I2 1

#define TENON_I4 2

#define TENON_I8 3

#define TENON_I16 4

#define TENON_I32 5

#define TENON_I64 6

#define TENON_U2 7

#define TENON_U4 8

#define TENON_U8 9

#define TENON_U16 10

#define TENON_U32 11

#define TENON_U64 12

#define TENON_F4E2M1FN 13

#define TENON_F6E2M3FN 14

#define TENON_F6E3M2FN 15

#define TENON_F8E3M4 16

#define TENON_F8E4M3 17

#define TENON_F8E4M3FN 18

#define TENON_F8E4M3FNUZ 19

#define TENON_F8E4M3B11FNUZ 20

#define TENON_F8E5M2 21

#define TENON_F8E5M2FNUZ 22

#define TENON_F8E8M0FNU 23

#define TENON_F16 24

#define TENON_BF16 25

#define TENON_F32 26

#define TENON_F64 27

#define TENON_COMPLEX_F32 28

#define TENON_COMPLEX_F64 29

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's `TENON_API_VERSION`. It has all that a header of that number or a lower one
// declares.
uint32_t tenon_api_version(void);

// The version of the library, such as "0.1.0".
const char *tenon_version(void);

// Calls a function, and waits until its results are in the buffers. A buffer overlaps no other,
// and no argument.
//
// After `TENON_CAUSE_BUFFER_TOO_SMALL` every `shape` and `bytes` is set, so the call can be made
// again with more room. After any error the buffers' data may be anything.
TenonError *tenon_function_call(const TenonFunction *function,
                                const TenonTensor *arguments,
                                size_t argument_count,
                                TenonBuffer *results,
                                size_t result_count);

// MLIR's name for the type, such as "f32". Null if there is no such type.
const char *tenon_element_name(TenonElement element);

// The room that one element takes. Zero if there is no such type.
size_t tenon_element_bytes(TenonElement element);

// What a program may act on.
TenonCause tenon_error_cause(const TenonError *error);

// The cause in words, which may change between releases.
const char *tenon_error_message(const TenonError *error);

// `error` may be null.
void tenon_error_free(TenonError *error);

// Makes a runtime with the built-in drivers. `threads` counts the caller's, and zero is one for
// each core.
TenonError *tenon_runtime_new(size_t threads, TenonRuntime **runtime);

// Adds the drivers of a shared library.
TenonError *tenon_runtime_load_driver(TenonRuntime *runtime, const char *path);

// `runtime` may be null.
void tenon_runtime_free(TenonRuntime *runtime);

// Loads a module from its file, which may change or go afterwards.
//
// `device` is a driver such as "local-task" or "local-sync", with "://N" for one of several. Null
// is the module's first target that can run here. Programs on the same device share its threads.
TenonError *tenon_program_open(const TenonRuntime *runtime,
                               const char *path,
                               const char *device,
                               TenonProgram **program);

// The same for a module in memory, which is copied.
TenonError *tenon_program_from_bytes(const TenonRuntime *runtime,
                                     const void *data,
                                     size_t bytes,
                                     const char *device,
                                     TenonProgram **program);

// No call may be under way. `program` may be null.
void tenon_program_free(TenonProgram *program);

// The name of the driver that runs it.
const char *tenon_program_driver(const TenonProgram *program);

// The function at a position, counted from 0. Null beyond the last.
const TenonFunction *tenon_program_function_at(const TenonProgram *program, size_t position);

// Finds a function by its name. Null is the only function, or the one named "main".
TenonError *tenon_program_function(const TenonProgram *program, const char *name, const TenonFunction **function);

// It lives as long as the function.
const TenonSignature *tenon_function_signature(const TenonFunction *function);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
