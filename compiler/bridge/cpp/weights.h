// Reading large `dense<"0x...">` constants outside MLIR's parser, which takes them a byte at a time on one thread.
//
// The parser gets a copy of the text with a resource's name in place of each, and the constants are decoded in parallel
// afterwards. Whatever is unusual makes this give up, and the caller then parses the text as it is.

#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/Threading.h"

class Weights {
public:
  explicit Weights(llvm::StringRef text) {
    constexpr llvm::StringLiteral open = "dense<\"0x";
    size_t copied = 0;
    for (size_t start = text.find(open), end; start != text.npos; start = text.find(open, end)) {
      end = text.find('"', start + open.size());
      llvm::StringRef digits = text.slice(start + open.size(), end), rest = text.substr(end);
      // Lines keep their numbers. Columns behind the constant do not, so no op may stand there.
      if (digits.size() < leastDigits || !rest.starts_with("\">") ||
          rest.substr(rest.find_first_of("%\n")).starts_with("%"))
        continue;
      shortened += text.slice(copied, start);
      shortened += ("dense_resource<" + prefix + llvm::Twine(constants.size())).str();
      constants.push_back({digits, {}, {}});
      copied = end + 1;
    }
    if (!constants.empty())
      shortened += text.substr(copied);
  }

  // Empty if the text has no large constant.
  std::string shortened;

  // Puts the constants into what was parsed from `shortened`.
  bool restore(mlir::Operation *module) {
    mlir::AttrTypeWalker walker;
    walker.addWalk([&](mlir::DenseResourceElementsAttr attribute) {
      if (Constant *constant = find(attribute))
        constant->type = attribute.getType();
    });
    module->walk([&](mlir::Operation *op) { walker.walk(op->getAttrDictionary()); });
    if (mlir::failed(mlir::failableParallelForEach(module->getContext(), constants, decode)))
      return false;

    mlir::AttrTypeReplacer replacer;
    replacer.addReplacement([&](mlir::DenseResourceElementsAttr attribute) {
      Constant *constant = find(attribute);
      return std::pair(constant ? constant->value : attribute, mlir::WalkResult::skip());
    });
    replacer.recursivelyReplaceElementsIn(module);
    return true;
  }

private:
  // Below this, a constant costs the parser less than a tenth of a millisecond.
  static constexpr size_t leastDigits = 1 << 14;
  static constexpr llvm::StringLiteral prefix = "tenon_weights_being_read_";

  struct Constant {
    llvm::StringRef digits;
    mlir::ShapedType type;
    mlir::Attribute value;
  };

  Constant *find(mlir::DenseResourceElementsAttr attribute) {
    llvm::StringRef key = attribute.getRawHandle().getKey();
    size_t at;
    return key.consume_front(prefix) && !key.getAsInteger(10, at) && at < constants.size() ? &constants[at] : nullptr;
  }

  static mlir::LogicalResult decode(Constant &constant) {
    mlir::ShapedType type = constant.type;
    if (!mlir::isa_and_present<mlir::RankedTensorType>(type) || !type.hasStaticShape() ||
        !type.getElementType().isIntOrFloat() || constant.digits.size() % 2 != 0)
      return mlir::failure();

    size_t size = constant.digits.size() / 2;
    std::unique_ptr<char[]> bytes(new char[size]);
    bool isSplat;
    if (!fromHex(constant.digits.bytes_begin(), bytes.get(), size) ||
        !mlir::DenseElementsAttr::isValidRawBuffer(type, {bytes.get(), size}, isSplat))
      return mlir::failure();
    constant.value = mlir::DenseElementsAttr::getFromRawBuffer(type, {bytes.get(), size});
    return mlir::success();
  }

  // It has no branch, so that it becomes vector code.
  static bool fromHex(const uint8_t *__restrict digits, char *__restrict bytes, size_t size) {
    auto isBad = [](uint8_t c) -> uint8_t { return (uint8_t(c - '0') > 9) & (uint8_t((c | 32) - 'a') > 5); };
    auto value = [](uint8_t c) -> uint8_t { return (c & 15) + (c > '9' ? 9 : 0); };
    uint8_t bad = 0;
    for (size_t at = 0; at < size; ++at) {
      uint8_t high = digits[2 * at], low = digits[2 * at + 1];
      bad |= isBad(high) | isBad(low);
      bytes[at] = value(high) << 4 | value(low);
    }
    return !bad;
  }

  std::vector<Constant> constants;
};
