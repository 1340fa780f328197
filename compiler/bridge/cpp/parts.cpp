// The attributes and types directly inside another, of any dialect.

#include "mlir/CAPI/IR.h"
#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

// A type comes and goes as a type attribute.
extern "C" void tenon_bridge_parts(MlirAttribute whole, void (*visit)(MlirAttribute part, void *data), void *data) {
  auto attribute = [&](Attribute part) { visit(wrap(part), data); };
  auto type = [&](Type part) { attribute(TypeAttr::get(part)); };
  if (auto holder = dyn_cast<TypeAttr>(unwrap(whole)))
    holder.getValue().walkImmediateSubElements(attribute, type);
  else
    unwrap(whole).walkImmediateSubElements(attribute, type);
}
