// Calls the main function of a module whose arguments and results are f32 tensors of static size. Each argument counts
// up from 1.
//
//   cc embed.c -I ../include -L ../../../target/release -ltenonrt -o embed
//   LD_LIBRARY_PATH=../../../target/release ./embed model.tnm [DEVICE]

#include "tenon_runtime.h"
#include <stdio.h>
#include <stdlib.h>

static void check(TenonError *error) {
  if (error) {
    fprintf(stderr, "error: %s\n", tenon_error_message(error));
    tenon_error_free(error);
    exit(1);
  }
}

// Kernels write straight into memory that starts at a multiple of 64.
static float *allocate(const TenonType *type) {
  float *values = type->element == TENON_F32 ? aligned_alloc(64, type->bytes / 64 * 64 + 64) : NULL;
  if (!values) {
    fprintf(stderr, "error: cannot make a tensor of %s\n", tenon_element_name(type->element));
    exit(1);
  }
  return values;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: embed MODULE [DEVICE]\n");
    return 2;
  }
  TenonRuntime *runtime;
  TenonProgram *program;
  const TenonFunction *function;
  check(tenon_runtime_new(0, &runtime));
  check(tenon_program_open(runtime, argv[1], argv[2], &program));
  check(tenon_program_function(program, NULL, &function));
  const TenonSignature *signature = tenon_function_signature(function);
  printf("%s on %s\n", signature->text, tenon_program_driver(program));

  TenonTensor arguments[signature->argument_count + 1];
  for (size_t i = 0; i < signature->argument_count; ++i) {
    const TenonType *type = &signature->arguments[i];
    float *values = allocate(type);
    for (size_t j = 0; j < type->bytes / sizeof(float); ++j)
      values[j] = (float)(j + 1);
    arguments[i] = (TenonTensor){TENON_F32, type->rank, type->shape, values, type->bytes};
  }
  TenonBuffer results[signature->result_count + 1];
  for (size_t i = 0; i < signature->result_count; ++i)
    results[i] = (TenonBuffer){.data = allocate(&signature->results[i]), .capacity = signature->results[i].bytes};

  check(tenon_function_call(function, arguments, signature->argument_count, results, signature->result_count));

  for (size_t i = 0; i < signature->result_count; ++i) {
    for (size_t j = 0; j < results[i].bytes / sizeof(float); ++j)
      printf(j ? " %g" : "%g", ((float *)results[i].data)[j]);
    printf("\n");
    free(results[i].data);
  }
  for (size_t i = 0; i < signature->argument_count; ++i)
    free((void *)arguments[i].data);
  tenon_program_free(program);
  tenon_runtime_free(runtime);
  return 0;
}
