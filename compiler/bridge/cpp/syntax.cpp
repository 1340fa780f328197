// The parser's and the printer's tables of the plugin header.

#include "syntax.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;

namespace {

bool eat(OpAsmParser &parser, StringRef text) {
  using Method = ParseResult (AsmParser::*)();
  static const std::pair<StringRef, Method> punctuation[] = {
      {",", &AsmParser::parseOptionalComma},    {":", &AsmParser::parseOptionalColon},
      {"=", &AsmParser::parseOptionalEqual},    {"(", &AsmParser::parseOptionalLParen},
      {")", &AsmParser::parseOptionalRParen},   {"[", &AsmParser::parseOptionalLSquare},
      {"]", &AsmParser::parseOptionalRSquare},  {"{", &AsmParser::parseOptionalLBrace},
      {"}", &AsmParser::parseOptionalRBrace},   {"<", &AsmParser::parseOptionalLess},
      {">", &AsmParser::parseOptionalGreater},  {"->", &AsmParser::parseOptionalArrow},
      {"?", &AsmParser::parseOptionalQuestion}, {"+", &AsmParser::parseOptionalPlus},
      {"-", &AsmParser::parseOptionalMinus},    {"*", &AsmParser::parseOptionalStar},
      {"/", &AsmParser::parseOptionalSlash},    {"|", &AsmParser::parseOptionalVerticalBar},
      {"...", &AsmParser::parseOptionalEllipsis}};
  for (auto [spelling, method] : punctuation)
    if (spelling == text)
      return succeeded((parser.*method)());
  return succeeded(parser.parseOptionalKeyword(text));
}

uint32_t required(ParseResult result) { return succeeded(result) ? TENON_PARSED_OK : TENON_PARSED_ERROR; }
uint32_t attempted(ParseResult result) { return succeeded(result) ? TENON_PARSED_OK : TENON_PARSED_NOTHING; }
uint32_t optional(OptionalParseResult result) { return result.has_value() ? required(*result) : TENON_PARSED_NOTHING; }

// Runs one of the parser's methods on a `T`, and hands out the C form of that.
template <typename T, typename Out, typename Read> uint32_t into(Out *out, Read read) {
  T value;
  uint32_t status = read(value);
  if (status == TENON_PARSED_OK)
    *out = wrap(value);
  return status;
}

OpAsmParser::UnresolvedOperand unresolved(TenonOperand operand) {
  return {SMLoc::getFromPointer(operand.position), unwrap(operand.name), operand.number};
}

TenonParserTable parserTable() {
  TenonParserTable t{};
  t.size = sizeof(t);
  t.position = [](TenonParser *p) { return p->parser.getCurrentLocation().getPointer(); };
  t.start = [](TenonParser *p) { return p->parser.getNameLoc().getPointer(); };
  t.locate = [](TenonParser *p, const char *at) {
    return wrap(p->parser.getEncodedSourceLoc(SMLoc::getFromPointer(at)));
  };
  t.error = [](TenonParser *p, const char *at, MlirStringRef message) {
    p->parser.emitError(SMLoc::getFromPointer(at), unwrap(message));
  };
  t.token = [](TenonParser *p, MlirStringRef text) { return eat(p->parser, unwrap(text)); };
  t.keyword = [](TenonParser *p, MlirStringRef *out) {
    return into<StringRef>(out, [&](auto &keyword) { return attempted(p->parser.parseOptionalKeyword(&keyword)); });
  };
  t.integer = [](TenonParser *p, int64_t *out) { return optional(p->parser.parseOptionalInteger(*out)); };
  t.float_ = [](TenonParser *p, double *out) { return required(p->parser.parseFloat(*out)); };
  t.string = [](TenonParser *p, MlirAttribute *out) {
    std::string text;
    uint32_t status = attempted(p->parser.parseOptionalString(&text));
    *out = wrap(Attribute(p->parser.getBuilder().getStringAttr(text)));
    return status;
  };
  t.symbol = [](TenonParser *p, MlirAttribute *out) {
    StringAttr name;
    uint32_t status = attempted(p->parser.parseOptionalSymbolName(name));
    *out = wrap(Attribute(name));
    return status;
  };
  t.attribute = [](TenonParser *p, MlirType type, MlirAttribute *out) {
    return into<Attribute>(out, [&](auto &value) { return required(p->parser.parseAttribute(value, unwrap(type))); });
  };
  t.type_ = [](TenonParser *p, MlirType *out) {
    return into<Type>(out, [&](auto &type) {
      // MLIR's optional form does not know every float type, so those are left to the full one.
      const char *next = p->parser.getCurrentLocation().getPointer();
      bool isFloat = next[0] == 'f' && next[1] >= '0' && next[1] <= '9';
      return isFloat ? required(p->parser.parseType(type)) : optional(p->parser.parseOptionalType(type));
    });
  };
  t.dictionary = [](TenonParser *p, MlirAttribute *out) {
    return into<Attribute>(out, [&](auto &dictionary) -> uint32_t {
      const char *before = p->parser.getCurrentLocation().getPointer();
      NamedAttrList entries;
      if (p->parser.parseOptionalAttrDict(entries))
        return TENON_PARSED_ERROR;
      dictionary = entries.getDictionary(p->parser.getContext());
      return before == p->parser.getCurrentLocation().getPointer() ? TENON_PARSED_NOTHING : TENON_PARSED_OK;
    });
  };
  t.location = [](TenonParser *p, MlirLocation *out) -> uint32_t {
    std::optional<Location> location;
    if (p->parser.parseOptionalLocationSpecifier(location))
      return TENON_PARSED_ERROR;
    if (location)
      *out = wrap(*location);
    return location ? TENON_PARSED_OK : TENON_PARSED_NOTHING;
  };
  t.operand = [](TenonParser *p, TenonOperand *out) {
    OpAsmParser::UnresolvedOperand operand{};
    uint32_t status = optional(p->parser.parseOptionalOperand(operand));
    *out = {operand.location.getPointer(), wrap(operand.name), operand.number};
    return status;
  };
  t.add_operand = [](TenonParser *p, TenonOperand operand, MlirType type) {
    return required(p->parser.resolveOperand(unresolved(operand), unwrap(type), p->state.operands));
  };
  t.add_result = [](TenonParser *p, MlirType type) { p->state.addTypes(unwrap(type)); };
  t.add_attribute = [](TenonParser *p, MlirStringRef name, MlirAttribute value) {
    if (!p->state.attributes.set(unwrap(name), unwrap(value)))
      return required(success());
    return required(p->parser.emitError(p->parser.getNameLoc(), "has the attribute '" + unwrap(name) + "' twice"));
  };
  t.add_region = [](TenonParser *p) { return wrap(p->state.addRegion()); };
  t.region = [](TenonParser *p, MlirRegion region, const TenonArgument *given, size_t count) {
    SmallVector<OpAsmParser::Argument> arguments(count);
    for (auto [argument, from] : llvm::zip(arguments, ArrayRef(given, count))) {
      argument.ssaName = unresolved(from.name);
      argument.type = unwrap(from.type_);
      if (from.location.ptr)
        argument.sourceLoc = unwrap(from.location);
    }
    return required(p->parser.parseRegion(*unwrap(region), arguments));
  };
  return t;
}

TenonPrinterTable printerTable() {
  TenonPrinterTable t{};
  t.size = sizeof(t);
  t.op_name = [](TenonPrinter *p, MlirOperation op) { p->printer.getStream() << unwrap(op)->getName(); };
  t.generic = [](TenonPrinter *p, MlirOperation op) { p->printer.printGenericOp(unwrap(op)); };
  t.text = [](TenonPrinter *p, MlirStringRef text) { p->printer.getStream() << unwrap(text); };
  t.newline = [](TenonPrinter *p) { p->printer.printNewline(); };
  t.string = [](TenonPrinter *p, MlirStringRef text) { p->printer.printString(unwrap(text)); };
  t.symbol = [](TenonPrinter *p, MlirStringRef name) { p->printer.printSymbolName(unwrap(name)); };
  t.value = [](TenonPrinter *p, MlirValue value) { p->printer.printOperand(unwrap(value)); };
  t.type_ = [](TenonPrinter *p, MlirType type) { p->printer.printType(unwrap(type)); };
  t.attribute = [](TenonPrinter *p, MlirAttribute attribute, bool withType) {
    withType ? p->printer.printAttribute(unwrap(attribute)) : p->printer.printAttributeWithoutType(unwrap(attribute));
  };
  t.attributes = [](TenonPrinter *p, MlirOperation op, const MlirStringRef *omitted, size_t count, bool withKeyword) {
    SmallVector<StringRef> names;
    for (MlirStringRef name : ArrayRef(omitted, count))
      names.push_back(unwrap(name));
    ArrayRef<NamedAttribute> all = unwrap(op)->getAttrDictionary().getValue();
    withKeyword ? p->printer.printOptionalAttrDictWithKeyword(all, names)
                : p->printer.printOptionalAttrDict(all, names);
  };
  t.location = [](TenonPrinter *p, MlirLocation at) { p->printer.printOptionalLocationSpecifier(unwrap(at)); };
  t.argument = [](TenonPrinter *p, MlirValue value) {
    p->printer.printRegionArgument(cast<BlockArgument>(unwrap(value)));
  };
  t.region = [](TenonPrinter *p, MlirRegion region, bool withArguments) {
    p->printer.printRegion(*unwrap(region), withArguments);
  };
  return t;
}

} // namespace

extern "C" const TenonParserTable *tenon_bridge_parser_table() {
  static const TenonParserTable table = parserTable();
  return &table;
}

extern "C" const TenonPrinterTable *tenon_bridge_printer_table() {
  static const TenonPrinterTable table = printerTable();
  return &table;
}
