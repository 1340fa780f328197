// Reading bytecode, with a callback for each entry that a dialect has encoded in its own way.

#include "bytecode.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/AsmState.h"
#include "module.h"
#include "tenon_plugin.h"
#include "llvm/Support/MemoryBufferRef.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

struct TenonReader {
  DialectBytecodeReader &reader;
};

// `name` is the dialect's, or for properties the op's. Success with a null value leaves the entry to MLIR.
using BridgeDecode = bool (*)(void *data, uint32_t kind, MlirStringRef name, TenonReader *reader, MlirAttribute *value);

namespace {

struct Decoder {
  BridgeDecode decode;
  void *data;

  FailureOr<Attribute> operator()(uint32_t kind, StringRef name, DialectBytecodeReader &reader) const {
    TenonReader wrapped{reader};
    MlirAttribute value{nullptr};
    if (!decode(data, kind, wrap(name), &wrapped, &value))
      return failure();
    return unwrap(value);
  }
};

// MLIR gives the reader of properties nothing to find its caller by.
thread_local const Decoder *currentDecoder = nullptr;

TenonReaderTable readerTable() {
  TenonReaderTable t{};
  t.size = sizeof(t);
  t.varint = [](TenonReader *r, uint64_t *out) { return succeeded(r->reader.readVarInt(*out)); };
  t.bits = [](TenonReader *r, uint32_t width, uint64_t *out) {
    FailureOr<APInt> value = r->reader.readAPIntWithKnownWidth(width);
    if (succeeded(value))
      *out = value->getLimitedValue() & llvm::maxUIntN(width);
    return succeeded(value);
  };
  t.string = [](TenonReader *r, MlirStringRef *out) {
    StringRef value;
    bool read = succeeded(r->reader.readString(value));
    *out = wrap(value);
    return read;
  };
  t.blob = [](TenonReader *r, MlirStringRef *out) {
    ArrayRef<char> value;
    bool read = succeeded(r->reader.readBlob(value));
    *out = {value.data(), value.size()};
    return read;
  };
  t.attribute = [](TenonReader *r, bool optional, MlirAttribute *out) {
    Attribute value;
    bool read = succeeded(optional ? r->reader.readOptionalAttribute(value) : r->reader.readAttribute(value));
    *out = wrap(value);
    return read;
  };
  t.type_ = [](TenonReader *r, MlirType *out) {
    Type value;
    bool read = succeeded(r->reader.readType(value));
    *out = wrap(value);
    return read;
  };
  return t;
}

} // namespace

LogicalResult DecodedProperties::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  if (!currentDecoder)
    return reader.emitError("this op's properties cannot be read here");
  FailureOr<Attribute> value = (*currentDecoder)(TENON_ENTRY_PROPERTIES, state.name.getStringRef(), reader);
  auto properties = succeeded(value) ? dyn_cast_or_null<DictionaryAttr>(*value) : nullptr;
  if (!properties)
    return failure();
  for (NamedAttribute entry : properties)
    state.attributes.set(entry.getName(), entry.getValue());
  return success();
}

extern "C" {

const TenonReaderTable *tenon_bridge_reader_table() {
  static const TenonReaderTable table = readerTable();
  return &table;
}

// Reads bytecode as a module, without verifying it. Gives null after an error.
MlirOperation tenon_bridge_read_bytecode(MlirContext context, MlirStringRef name, MlirStringRef bytes,
                                         BridgeDecode decode, void *data) {
  Decoder decoder{decode, data};
  llvm::SaveAndRestore<const Decoder *> current(currentDecoder, &decoder);
  ParserConfig config(unwrap(context), /*verifyAfterParse=*/false);
  BytecodeReaderConfig &entries = config.getBytecodeReaderConfig();
  entries.attachAttributeCallback([&](DialectBytecodeReader &reader, StringRef dialect, Attribute &entry) {
    FailureOr<Attribute> value = decoder(TENON_ENTRY_ATTRIBUTE, dialect, reader);
    entry = value.value_or(nullptr);
    return LogicalResult(value);
  });
  entries.attachTypeCallback([&](DialectBytecodeReader &reader, StringRef dialect, Type &entry) {
    FailureOr<Attribute> value = decoder(TENON_ENTRY_TYPE, dialect, reader);
    if (auto type = dyn_cast_or_null<TypeAttr>(value.value_or(nullptr)))
      entry = type.getValue();
    return LogicalResult(value);
  });
  Block block;
  if (failed(readBytecodeFile({unwrap(bytes), unwrap(name)}, &block, config)))
    return {nullptr};
  return wrap(takeModule(block, StringAttr::get(unwrap(context), unwrap(name))));
}
}
