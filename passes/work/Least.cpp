// Writes the least work as an attribute, and reads it back.

#include "passes/work/Least.h"

#include "dialects/common/SizeHints.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/Interfaces/CastInterfaces.h"

using namespace mlir;

namespace frit::work {

double SizeEstimator::operator()(IndexExpr size) {
  if (!size.getConstant())
    basis =
        std::max(basis, getLikelyValue(size) ? Basis::Hinted : Basis::Guessed);
  return std::max(estimate(size), 0.0);
}

Attribute Least::toAttribute(MLIRContext *context) const {
  SmallVector<int64_t> flatTensors, flatUses;
  for (auto [producer, elementBytes, read, written] : tensors)
    flatTensors.append({producer, elementBytes, read, written});
  for (auto [tensor, reader, elements] : uses)
    flatUses.append({tensor, reader, elements});
  Builder b(context);
  return b.getDictionaryAttr(
      {b.getNamedAttr("places", b.getArrayAttr(places)),
       b.getNamedAttr("operations", b.getDenseI64ArrayAttr(operations)),
       b.getNamedAttr("tensors", b.getDenseI64ArrayAttr(flatTensors)),
       b.getNamedAttr("uses", b.getDenseI64ArrayAttr(flatUses)),
       b.getNamedAttr("basis", b.getI64IntegerAttr(int64_t(basis)))});
}

std::optional<Least> Least::fromAttribute(Attribute attribute) {
  auto fields = dyn_cast<DictionaryAttr>(attribute);
  if (!fields)
    return std::nullopt;
  auto places = fields.getAs<ArrayAttr>("places");
  auto operations = fields.getAs<DenseI64ArrayAttr>("operations");
  auto tensors = fields.getAs<DenseI64ArrayAttr>("tensors");
  auto uses = fields.getAs<DenseI64ArrayAttr>("uses");
  auto basis = fields.getAs<IntegerAttr>("basis");
  if (!places || !operations || !tensors || !uses || !basis ||
      std::ssize(places) != operations.size() || tensors.size() % 4 != 0 ||
      uses.size() % 3 != 0 || basis.getValue().ugt(uint64_t(Basis::Guessed)))
    return std::nullopt;

  Least least;
  least.places.assign(places.begin(), places.end());
  least.operations.assign(operations.asArrayRef());
  least.basis = Basis(basis.getValue().getZExtValue());
  auto isPlace = [&](int64_t place) {
    return place >= kOutside && place < operations.size();
  };
  for (ArrayRef<int64_t> x = tensors; !x.empty(); x = x.drop_front(4)) {
    if (!isPlace(x[0]))
      return std::nullopt;
    least.tensors.push_back({x[0], x[1], x[2], x[3]});
  }
  for (ArrayRef<int64_t> x = uses; !x.empty(); x = x.drop_front(3)) {
    if (x[0] < 0 || x[0] >= std::ssize(least.tensors) || !isPlace(x[1]))
      return std::nullopt;
    least.uses.push_back({x[0], x[1], x[2]});
  }
  return least;
}

SmallVector<LocationAttr, 1> getPlaces(Location loc) {
  if (auto named = dyn_cast<NameLoc>(loc);
      named && !isa<UnknownLoc>(named.getChildLoc()))
    return getPlaces(named.getChildLoc());
  auto fused = dyn_cast<FusedLoc>(loc);
  if (!fused || fused.getLocations().empty())
    return {loc};
  SmallVector<LocationAttr, 1> places;
  for (Location part : fused.getLocations())
    places.append(getPlaces(part));
  return places;
}

bool isOperation(OperationName name) {
  return !name.hasTrait<OpTrait::ConstantLike>() &&
         !name.hasInterface<CastOpInterface>();
}

} // namespace frit::work
