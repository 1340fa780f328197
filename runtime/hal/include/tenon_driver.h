/* A runtime driver for Tenon, in a shared library that `tenon run --load-driver=PATH` loads.
 *
 * This mirrors the traits of the tenon-hal crate, whose documentation is the contract. Tables carry their size and grow
 * only at the end: neither side reads a field that the other's size leaves out. TenonSink and TenonExtent never change.
 *
 * A library is never unloaded. A queue is used by one thread at a time, and all else by any number.
 */
#ifndef TENON_DRIVER_H
#define TENON_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only when a library must be rebuilt. */
#define TENON_DRIVER_ABI_HASH UINT64_C(0x7e40d21f5a3c0002)

/* The kinds of a failure. One that the runtime does not know counts as the first. */
enum {
  TENON_ERROR_DEVICE = 0,
  TENON_ERROR_UNAVAILABLE = 1,
  TENON_ERROR_OUT_OF_MEMORY = 2,
  TENON_ERROR_INVALID_MODULE = 3,
};

/* Takes a copy of some text. A function fails by sending its cause to `error`, and its result is then ignored. */
typedef struct TenonSink {
  void *context;
  void (*send)(void *context, uint32_t kind, const char *text);
} TenonSink;

/* How a kernel uses a binding. */
typedef struct TenonExtent {
  uint64_t bytes;
  bool written;
} TenonExtent;

/* One run of a kernel over a grid of tiles. Each binding has an address in `buffers`, and an extent. */
typedef struct TenonDispatch {
  size_t size;
  size_t kernel;
  size_t binding_count;
  const uint64_t *buffers;
  const TenonExtent *extents;
  size_t scalar_count;
  const int64_t *scalars;
  uint64_t grid[3];
  size_t scratch_bytes;
} TenonDispatch;

/* Up to `finish`, no field but `self` may be null. Each object is released after all that were made from it. */
typedef struct TenonDriver {
  size_t size;
  void *self;
  const char *name;
  const char *description;
  const char *target_device;
  /* Whether it may be unavailable on this machine. */
  bool optional;

  /* Sends a description of each device to `each`. */
  void (*list_devices)(void *self, const TenonSink *each, const TenonSink *error);
  /* `threads` is 0 for the default. */
  void *(*open)(void *self, size_t index, size_t threads, bool *shares_host_memory, const TenonSink *error);
  void (*close)(void *device);
  void *(*allocate)(void *device, size_t bytes, uint64_t *address, const TenonSink *error);
  void (*free)(void *allocation);
  void *(*load)(void *device, const uint8_t *code, size_t bytes, const char *const *kernels, size_t kernel_count,
                const TenonSink *error);
  void (*unload)(void *executable);
  void *(*create_queue)(void *executable, const TenonSink *error);
  void (*destroy_queue)(void *queue);
  void (*dispatch)(void *queue, const TenonDispatch *dispatch, const TenonSink *error);
  void (*copy)(void *queue, uint64_t from, uint64_t to, size_t bytes, const TenonSink *error);
  void (*upload)(void *queue, const uint8_t *from, uint64_t to, size_t bytes, const TenonSink *error);
  void (*download)(void *queue, uint64_t from, uint8_t *to, size_t bytes, const TenonSink *error);
  void (*finish)(void *queue, const TenonSink *error);

  /* Starts the queue's commands, and need not wait for them. Whatever any queue of the device is given afterwards runs
   * after them. `finish` still follows, and may report their failure. If this is null, `finish` is called in its place. */
  void (*start)(void *queue, const TenonSink *error);
  /* Whether `finish` would return at once, after `start`. It may be null only if `start` is. */
  bool (*is_finished)(void *queue);
  /* A queue that is given no dispatches, and so needs no executable. `destroy_queue` releases it. If this is null or
   * returns null, buffers pass through a queue of an executable. */
  void *(*create_transfer_queue)(void *device, const TenonSink *error);
} TenonDriver;

/* Takes a copy of a driver's table and its names. */
typedef struct TenonRegistrar {
  size_t size;
  void *context;
  void (*add)(void *context, const TenonDriver *driver);
} TenonRegistrar;

typedef struct TenonDriverInfo {
  /* Nothing else is read until this matches. */
  uint64_t abi_hash;
  size_t size;
  /* If it fails, none of its drivers is registered. */
  void (*register_drivers)(const TenonRegistrar *registrar, const TenonSink *error);
} TenonDriverInfo;

/* The one symbol that a library exports. */
const TenonDriverInfo *tenon_get_driver_info(void);

#ifdef __cplusplus
}
#endif

#endif
