// The graph's fused ops. Each is built from a line that lists what it takes.

#include "api/graph/Rules.h"

#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"

#include "llvm/ADT/StringExtras.h"

namespace frit::graph {

/// The operands in their order, and the attributes with their kind after a
/// colon. A `?` marks what is optional, and a `$` a number or a scalar.
static constexpr std::pair<StringRef, StringRef> kOps[] = {
    {"activation", "input kind:activation"},
    {"softmax", "input axis:axis"},
    {"layer_norm", "input ?gamma ?beta ?eps:real"},
    {"rms_norm", "input ?gamma ?beta ?eps:real"},
    {"rope", "input cos sin ?interleaved:flag"},
    {"attention",
     "query key value ?bias ?mask $scale ?softcap:real ?causal:flag "
     "?window:integer"},
    {"matmul_bias_act", "input weight ?bias ?act:activation"},
    {"residual_layer_norm",
     "input residual ?bias ?gamma ?beta ?eps:real ?with_sum:flag"},
    {"residual_rms_norm",
     "input residual ?bias ?gamma ?beta ?eps:real ?with_sum:flag"},
    {"swiglu", "input ?gate_first:flag"},
    {"lora_matmul", "input weight down up $scale"},
    {"attention_block",
     "input qkv_weight ?qkv_bias out_weight ?out_bias ?mask ?cos ?sin "
     "heads:integer ?causal:flag ?interleaved:flag"},
    {"transformer_layer",
     "input qkv_weight ?qkv_bias out_weight ?out_bias gamma1 ?beta1 up_weight "
     "?up_bias down_weight ?down_bias gamma2 ?beta2 ?mask ?cos ?sin "
     "heads:integer "
     "?causal:flag ?interleaved:flag ?act:activation ?eps1:real ?eps2:real"},
    {"selective_scan", "input delta decay write read ?initial_state"},
    {"gated_delta_net", "query key value gate beta ?initial_state"},
};

/// Null for a flag that is off.
static Attribute readAttribute(Request &r, const FritOperand &given,
                               StringRef kind) {
  if (kind == "flag")
    return r.getInteger(given) ? r.b.getUnitAttr() : Attribute();
  if (kind == "integer")
    return r.b.getI64IntegerAttr(r.getInteger(given));
  if (kind == "real")
    return r.b.getF64FloatAttr(given.kind == FRIT_OPERAND_REAL
                                   ? given.real
                                   : double(r.getInteger(given)));
  StringRef name = given.kind == FRIT_OPERAND_STRING ? given.string : "";
  if (std::optional<fused::Activation> known = fused::symbolizeActivation(name))
    return fused::ActivationAttr::get(r.b.getContext(), *known);
  r.refuse() << "there is no activation '" << name << "'";
  return {};
}

static void readOperands(Request &r, StringRef description,
                         OperationState &state) {
  SmallVector<int32_t> counts;
  for (StringRef word : llvm::split(description, ' ')) {
    bool isScale = word.consume_front("$"),
         isOptional = isScale || word.consume_front("?");
    auto [key, kind] = word.split(':');
    if (kind == "axis") {
      int64_t rank = getTensorType(state.operands[0]).getRank();
      state.addAttribute(key, r.b.getI64IntegerAttr(r.axis(rank, -1)));
      continue;
    }
    if (state.attributes.get(key))
      continue;
    const FritOperand *given = r.take(key);
    if (!given && kind.empty() && !isScale)
      given = r.take();
    size_t before = state.operands.size();
    if (given ? kind.empty() && !isScale : !isOptional)
      state.addOperands(r.getTensor(given, ("'" + key + "'").str()).value);
    else if (given && isScale && given->kind == FRIT_OPERAND_NODE)
      state.addOperands(r.getNode(*given).value);
    else if (given)
      if (Attribute value = readAttribute(r, *given, isScale ? "real" : kind))
        state.addAttribute(key, value);
    if (kind.empty())
      counts.push_back(int32_t(state.operands.size() - before));
  }
  if (state.name.hasTrait<OpTrait::AttrSizedOperandSegments>())
    state.addAttribute("operandSegmentSizes", r.b.getDenseI32ArrayAttr(counts));
}

std::optional<Nodes> addFused(Request &r) {
  using enum fused::Activation;
  std::optional<fused::Activation> kind = fused::symbolizeActivation(r.name);
  // The other activations are ops of `math`.
  bool isActivation =
      kind && llvm::is_contained({Relu, Sigmoid, Silu, Gelu, GeluTanh}, *kind);
  StringRef name = isActivation ? "activation" : r.name;
  const auto *found =
      llvm::find_if(kOps, [&](auto op) { return op.first == name; });
  if (found == std::end(kOps))
    return std::nullopt;

  OperationState state(r.b.getLoc(), ("fused." + name).str());
  if (isActivation)
    state.addAttribute("kind",
                       fused::ActivationAttr::get(r.b.getContext(), *kind));
  readOperands(r, found->second, state);
  DType dtype = r.dtype({getElementTypeOrSelf(state.operands[0])});
  if (!r)
    return Nodes();

  // Inference reads the attributes from the properties of an op.
  OwningOpRef<Operation *> draft = Operation::create(state);
  if (failed(cast<InferTypeOpInterface>(*draft).inferReturnTypes(
          r.b.getContext(), state.location, state.operands,
          draft->getRawDictionaryAttrs(), draft->getPropertiesStorage(), {},
          state.types))) {
    r.fail();
    return Nodes();
  }
  state.types[0] = cast<ShapedType>(state.types[0]).clone(dtype.type);
  Operation *op = r.b.OpBuilder::create(state);
  r.verify(op);
  return llvm::map_to_vector<2>(op->getResults(),
                                [](Value x) { return Node{x}; });
}

} // namespace frit::graph
