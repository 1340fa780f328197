// An importer in plain C. Its format is the bytes "OFFS" and then a vector of f32, and the program adds that to its argument.
//
//   cc offsets.c $(tenon plugins c-flags) -o liboffsets.so
//   tenon compile --iree-load-plugin=./liboffsets.so model.offsets

#include <stdio.h>
#include <string.h>
#include <tenon_plugin.h>

#define STRING(text) ((MlirStringRef)TENON_STRING(text))
#define MAGIC_BYTES 4

static const TenonHost *host;
static const MlirLocation nowhere;

static bool import_source(void *session, TenonCall *call, const TenonSource *source) {
  // With no reply, the source is left to others.
  if (source->bytes.length < MAGIC_BYTES || memcmp(source->bytes.data, "OFFS", MAGIC_BYTES) != 0)
    return true;
  size_t length = source->bytes.length - MAGIC_BYTES;
  if (length % sizeof(float) != 0)
    return host->fail(call, TENON_ERROR_INVALID, nowhere, STRING("the last number is cut short"));

  char type[64], program[512];
  snprintf(type, sizeof type, "tensor<%zuxf32>", length / sizeof(float));
  snprintf(program, sizeof program,
           "func.func @main(%%x: %s, %%offsets: %s {tenon.weight = \"offsets\"}) -> %s {\n"
           "  %%y = stablehlo.add %%x, %%offsets : %s loc(\"the sum\")\n"
           "  return %%y : %s\n"
           "}\n",
           type, type, type, type, type);
  host->reply(call, mlirStringRefCreateFromCString(program));
  host->add_weight(call, &(TenonWeight){.size = sizeof(TenonWeight),
                                        .name = STRING("offsets"),
                                        .kind = TENON_WEIGHT_IN_SOURCE,
                                        .offset = MAGIC_BYTES,
                                        .length = length});
  return true;
}

static bool register_plugins(const TenonHost *given, TenonCall *call) {
  host = given;
  if (host->size < offsetof(TenonHost, add_weight) + sizeof host->add_weight)
    return host->fail(call, TENON_ERROR_INVALID, nowhere, STRING("this compiler is too old to import"));
  host->add_plugin(call, &(TenonPlugin){.size = sizeof(TenonPlugin),
                                        .id = STRING("offsets"),
                                        .version = STRING("1.0"),
                                        .policy = TENON_POLICY_DEFAULT,
                                        .import_source = import_source});
  return true;
}

const TenonPluginInfo *tenon_get_plugin_info(void) {
  static const TenonPluginInfo info = {TENON_ABI_HASH, sizeof info, TENON_STRING("offsets"), register_plugins};
  return &info;
}
