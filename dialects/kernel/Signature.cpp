// Reads and checks a function's `frit.*` attributes.

#include "dialects/kernel/Signature.h"

#include "dialects/common/Scalars.h"
#include "dialects/common/SizeHints.h"
#include "dialects/common/Verify.h"
#include "dialects/kernel/KernelOps.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace frit {

using ErrorEmitter = function_ref<InFlightDiagnostic()>;

static LogicalResult checkType(Type type, bool isResult, ErrorEmitter error) {
  if (isSupportedType(type) && (!isResult || isa<TensorType>(type)))
    return success();
  return error() << "must be a ranked tensor"
                 << (isResult ? "" : " or a scalar") << " of "
                 << kElementTypeNames << ", found " << type;
}

/// Whether `strides` give each element of `tensor` an address of its own.
static bool isOneToOne(RankedTensorType tensor, ArrayRef<int64_t> strides) {
  SmallVector<std::pair<int64_t, int64_t>> axes;
  for (auto [stride, extent] : llvm::zip_equal(strides, tensor.getShape()))
    if (extent != 1)
      axes.emplace_back(stride, extent);
  llvm::sort(axes);
  __int128 span = 1;
  for (auto [stride, extent] : axes) {
    if (stride < span)
      return tensor.getNumElements() == 0;
    span += __int128(stride) * (extent - 1);
  }
  return true;
}

static LogicalResult readLayout(Attribute value, bool isResult,
                                Parameter &parameter, ErrorEmitter error) {
  auto tensor = dyn_cast<RankedTensorType>(parameter.type);
  auto layout = dyn_cast<StridedLayoutAttr>(value);
  if (!tensor || !layout || layout.getOffset() != 0 ||
      std::ssize(layout.getStrides()) != tensor.getRank())
    return error() << "needs a 'frit.layout' with one stride per axis and no "
                      "offset, found "
                   << value << " for " << parameter.type;
  parameter.strides.assign(layout.getStrides());
  if (llvm::any_of(parameter.strides, [](int64_t stride) {
        return stride < 0 && ShapedType::isStatic(stride);
      }))
    return error() << "may not have a negative stride, found " << value;
  if (isResult && (!tensor.hasStaticShape() || !layout.hasStaticLayout() ||
                   !isOneToOne(tensor, parameter.strides)))
    return error() << "needs static sizes and strides that keep its elements "
                      "apart, found "
                   << value << " for " << tensor;
  return success();
}

/// Whether `value` holds `count` sizes.
static bool areHints(Attribute value, int64_t count) {
  auto hints = dyn_cast<DenseI64ArrayAttr>(value);
  return hints && hints.size() == count &&
         llvm::all_of(hints.asArrayRef(), [](int64_t hint) {
           return hint >= 0 && hint <= kMaxStaticSize;
         });
}

/// Checks the attributes of SizeHints.h, once the layout has been read.
static LogicalResult checkHints(DictionaryAttr attributes, bool isResult,
                                const Parameter &parameter,
                                ErrorEmitter error) {
  auto tensor = dyn_cast<RankedTensorType>(parameter.type);
  Attribute hints = attributes.get(kHintsAttr);
  if (hints && (isResult || isa<FloatType>(parameter.type) ||
                !areHints(hints, tensor ? tensor.getNumDynamicDims() : 1)))
    return error() << "needs to be a tensor argument, with a likely size from "
                      "0 to 2^48 for each run-time extent in 'frit.hints', or "
                      "an integer with one, found "
                   << hints << " for " << parameter.type;
  if (Attribute strides = attributes.get(kStrideHintsAttr);
      strides &&
      !areHints(strides, llvm::count(parameter.strides, ShapedType::kDynamic)))
    return error() << "needs a likely value from 0 to 2^48 for each run-time "
                      "stride in 'frit.stride_hints', found "
                   << strides;
  Attribute fixed = attributes.get(kFixedAxesAttr);
  auto axes = dyn_cast_if_present<DenseI64ArrayAttr>(fixed);
  auto isHinted = [&](int64_t axis) {
    return hints && tensor && axis >= 0 && axis < tensor.getRank() &&
           tensor.isDynamicDim(axis);
  };
  if (fixed && (!axes || !llvm::all_of(axes.asArrayRef(), isHinted)))
    return error() << "needs axes of run-time extent, with hints, in "
                      "'frit.fixed_axes', found "
                   << fixed << " for " << parameter.type;
  return success();
}

static LogicalResult readAttribute(NamedAttribute attribute, bool isResult,
                                   Parameter &parameter, ErrorEmitter error) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  Type element = getElementTypeOrSelf(parameter.type);
  bool isTensor = isa<RankedTensorType>(parameter.type);
  if (name == Signature::kLayout)
    return readLayout(value, isResult, parameter, error);

  if (name == Signature::kName) {
    auto text = dyn_cast<StringAttr>(value);
    if (!text || text.empty() || text.getValue().contains('\0'))
      return error() << "needs a string for 'frit.name', found " << value;
    parameter.name = text.str();
  } else if (name == Signature::kAlign) {
    auto bytes = dyn_cast<IntegerAttr>(value);
    parameter.alignment = bytes ? bytes.getValue().getLimitedValue(512) : 0;
    if (!isTensor || !llvm::isPowerOf2_64(parameter.alignment) ||
        parameter.alignment < kernel::getByteSize(element) ||
        parameter.alignment > kernel::kWorkspaceAlignment)
      return error() << "needs a tensor, and a power of two from its element's "
                        "size to 256, for 'frit.align', found "
                     << value << " for " << parameter.type;
  } else if (name == Signature::kUnsigned) {
    if (!isa<UnitAttr>(value) || !isa<IntegerType>(element))
      return error() << "can be marked 'frit.unsigned', with no value, only if "
                        "it holds integers, found "
                     << parameter.type;
    parameter.isUnsigned = true;
  } else if (name == Signature::kDonated) {
    if (!isa<UnitAttr>(value) || isResult || !isTensor)
      return error() << "cannot be donated: 'frit.donated' marks a tensor "
                        "argument, and takes no value";
    parameter.donated = true;
  } else if (name.starts_with("frit.") && name != kHintsAttr &&
             name != kStrideHintsAttr && name != kFixedAxesAttr) {
    return error() << "has the unknown attribute '" << name
                   << "': expected frit.name, frit.layout, frit.align, "
                      "frit.unsigned, frit.donated, frit.hints, "
                      "frit.stride_hints or frit.fixed_axes";
  }
  return success();
}

static LogicalResult readParameters(FunctionOpInterface function,
                                    TypeRange types, ArrayAttr attributes,
                                    bool isResult,
                                    SmallVectorImpl<Parameter> &parameters) {
  llvm::StringSet<> names;
  for (size_t position : llvm::seq(types.size())) {
    auto error = [&] {
      bool hasPlace = !isResult && !function.isExternal();
      Location loc = hasPlace ? function.getArgument(position).getLoc()
                              : function.getLoc();
      return emitError(loc) << (isResult ? "result " : "argument ") << position
                            << " of @" << function.getName() << " ";
    };
    Parameter &parameter = parameters.emplace_back();
    parameter.type = types[position];
    parameter.name = (isResult ? "result" : "arg") + std::to_string(position);
    if (failed(checkType(parameter.type, isResult, error)))
      return failure();
    if (attributes && position < attributes.size()) {
      auto own = cast<DictionaryAttr>(attributes[position]);
      for (NamedAttribute attribute : own)
        if (failed(readAttribute(attribute, isResult, parameter, error)))
          return failure();
      if (failed(checkHints(own, isResult, parameter, error)))
        return failure();
    }
    if (!names.insert(parameter.name).second)
      return error() << "has the name '" << parameter.name
                     << "', which an earlier one has too";
  }
  return success();
}

FailureOr<Signature> Signature::read(FunctionOpInterface function) {
  auto type = cast<FunctionType>(function.getFunctionType());
  ArrayAttr resultAttrs = function.getAllResultAttrs();
  if (auto program = dyn_cast<kernel::ProgramOp>(*function)) {
    type = program.getSignature();
    resultAttrs = program.getResultAttrsAttr();
  }
  Signature signature;
  if (failed(readParameters(function, type.getInputs(),
                            function.getAllArgAttrs(), /*isResult=*/false,
                            signature.arguments)) ||
      failed(readParameters(function, type.getResults(), resultAttrs,
                            /*isResult=*/true, signature.results)))
    return failure();
  return signature;
}

} // namespace frit
