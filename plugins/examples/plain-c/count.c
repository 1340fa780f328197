// A plugin in plain C, with a flag and a pass. It counts the ops of the core IR, and can refuse too many.
//
//   cc count.c $(tenon plugins c-flags) -o libcount.so
//   tenon compile --iree-load-plugin=./libcount.so --count-limit=1000 model.mlir

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon_plugin.h>

#define STRING(text) ((MlirStringRef)TENON_STRING(text))

static const TenonHost *host;
static const MlirLocation nowhere;

// The host's strings do not end with a zero.
static bool read_number(MlirStringRef text, long *number) {
  char digits[32], *end;
  snprintf(digits, sizeof digits, "%.*s", (int)text.length, text.data);
  *number = strtol(digits, &end, 10);
  return end != digits && *end == '\0' && *number >= 0;
}

static MlirWalkResult count_op(MlirOperation op, void *count) {
  ++*(long *)count;
  return MlirWalkResultAdvance;
}

// The pass. A limit of 0 is none.
static bool count_ops(void *data, TenonCall *call, MlirOperation module) {
  long limit, count = 0;
  if (!read_number(host->option(call, STRING("limit"), 0), &limit))
    return host->fail(call, TENON_ERROR_INVALID, nowhere, STRING("the limit is not a number"));
  mlirOperationWalk(module, count_op, &count, MlirWalkPreOrder);
  if (limit != 0 && count > limit)
    return host->fail(call, TENON_ERROR_OVER_LIMIT, mlirOperationGetLocation(module), STRING("too many ops"));
  MlirType i64 = mlirIntegerTypeGet(mlirOperationGetContext(module), 64);
  mlirOperationSetAttributeByName(module, STRING("count.ops"), mlirIntegerAttrGet(i64, count));
  return true;
}

static bool declare_passes(void *data, TenonCall *call) {
  TenonPassOption limit = {STRING("limit"), STRING("The most ops to accept"), STRING("0")};
  host->add_pass(call, &(TenonPass){.size = sizeof(TenonPass),
                                    .name = STRING("count-ops"),
                                    .summary = STRING("Counts the ops of a module"),
                                    .options = &limit,
                                    .option_count = 1,
                                    .run = count_ops});
  return true;
}

static bool declare_flags(void *data, TenonCall *call) {
  host->add_flag(call, &(TenonFlag){.size = sizeof(TenonFlag),
                                    .name = STRING("count-limit"),
                                    .help = STRING("Refuse a program of more ops than this"),
                                    .kind = TENON_FLAG_TEXT,
                                    .default_value = STRING("0")});
  return true;
}

// The whole state of a session is its limit, so that stands in for the pointer.
static bool activate(void *data, TenonCall *call, void **session) {
  long limit;
  if (!read_number(host->option(call, STRING("count-limit"), 0), &limit))
    return host->fail(call, TENON_ERROR_INVALID, nowhere, STRING("--count-limit takes a number"));
  *session = (void *)limit;
  return true;
}

static bool extend_pipeline(void *session, TenonCall *call, uint32_t position, MlirStringRef phase,
                            const TenonSettings *settings) {
  if (position == TENON_HOOK_AFTER && mlirStringRefEqual(phase, STRING("input"))) {
    char pipeline[64];
    snprintf(pipeline, sizeof pipeline, "count-ops{limit=%ld}", (long)session);
    host->reply(call, mlirStringRefCreateFromCString(pipeline));
  }
  return true;
}

static bool register_plugins(const TenonHost *given, TenonCall *call) {
  host = given;
  host->add_plugin(call, &(TenonPlugin){.size = sizeof(TenonPlugin),
                                        .id = STRING("count"),
                                        .version = STRING("1.0"),
                                        .policy = TENON_POLICY_DEFAULT,
                                        .declare_passes = declare_passes,
                                        .declare_flags = declare_flags,
                                        .activate = activate,
                                        .extend_pipeline = extend_pipeline});
  return true;
}

const TenonPluginInfo *tenon_get_plugin_info(void) {
  static const TenonPluginInfo info = {TENON_ABI_HASH, sizeof info, TENON_STRING("count"), register_plugins};
  return &info;
}
