// What each fused op accepts and returns.
//
// One `check` an op, in the notation of its description. The verifier and type
// inference both run it.

#include "dialects/common/Verify.h"
#include "dialects/fused/Checker.h"
#include "dialects/fused/FusedOps.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace frit::fused;
using frit::getStaticShape;
using llvm::formatv;

static void checkEpsilon(Checker &checker, StringRef name, const APFloat &eps) {
  double value = eps.convertToDouble();
  checker.require(std::isfinite(value) && value >= 0,
                  "'" + name + "' to be finite and at least 0",
                  formatv("{0:e}", value));
}

template <typename Adaptor>
static void checkScale(Adaptor op, Checker &checker) {
  if (!op.getScale())
    return;
  checker.require(!op.getDynamicScale(), "'scale' as a number or as a value",
                  "both");
  checker.require(op.getScale()->isFinite(), "'scale' to be finite",
                  formatv("{0:e}", op.getScale()->convertToDouble()));
}

/// Checks the tables of a rotation of "S" positions of "D" features.
static void checkRopeTables(Checker &checker, Value cos, Value sin) {
  checker.shape("cos", cos, {"S", "R/2"});
  checker.shape("sin", sin, {"S", "R/2"});
  if (auto pairs = checker["R/2"], features = checker["D"]; pairs && features)
    checker.require(*pairs <= *features / 2,
                    formatv("tables of at most {0} pairs for {1} features",
                            *features / 2, *features),
                    Twine(*pairs));
}

template <typename Adaptor>
static void checkNorm(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"...", "N"});
  checker.broadcasts("gamma", op.getGamma(), {"...", "N"});
  checker.broadcasts("beta", op.getBeta(), {"...", "N"});
  checkEpsilon(checker, "eps", op.getEps());
  checker.returns({"...", "N"});
}

template <typename Adaptor>
static void checkResidualNorm(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"...", "N"});
  checker.shape("residual", op.getResidual(), {"...", "N"});
  checker.broadcasts("bias", op.getBias(), {"...", "N"});
  checkNorm(op, checker);
  if (op.getWithSum())
    checker.returns({"...", "N"});
}

/// Checks self-attention over an input [B, S, E], to the width named `width`.
template <typename Adaptor>
static void checkSelfAttention(Adaptor op, Checker &checker, StringRef width) {
  checker.shape("input", op.getInput(), {"B", "S", "E"});
  checker.factor("qkv_weight", op.getQkvWeight(), {"E", "3*H*D"});
  if (auto packed = checker["3*H*D"]) {
    checker.require(*packed % 3 == 0,
                    "the width of 'qkv_weight' to be a multiple of 3",
                    Twine(*packed));
    checker.bind("H*D", *packed / 3, "qkv_weight");
  }
  checker.factor("out_weight", op.getOutWeight(), {"H*D", width});

  int64_t heads = op.getHeads();
  checker.require(heads > 0, "'heads' to be positive", Twine(heads));
  if (auto merged = checker["H*D"]; merged && heads > 0) {
    checker.require(*merged % heads == 0,
                    formatv("'heads' to divide the width {0} of Q", *merged),
                    Twine(heads));
    checker.bind("D", *merged / heads, "qkv_weight");
  }

  checker.shape("mask", op.getMask(), {"B", "S"});
  checker.require(!op.getCos() == !op.getSin(), "both 'cos' and 'sin'",
                  "only one");
  checker.require(op.getCos() || !op.getInterleaved(),
                  "'rope' with 'interleaved'", "none");
  checkRopeTables(checker, op.getCos(), op.getSin());
  checker.broadcasts("qkv_bias", op.getQkvBias(), {"B", "S", "3*H*D"});
  checker.broadcasts("out_bias", op.getOutBias(), {"B", "S", width});
}

//===----------------------------------------------------------------------===//
// Composites
//===----------------------------------------------------------------------===//

void ActivationOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"..."});
  checker.returns({"..."});
}

void SoftmaxOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"..."});
  int64_t axis = op.getAxis();
  if (auto type = dyn_cast<RankedTensorType>(op.getInput().getType()))
    checker.require(0 <= axis && axis < type.getRank(),
                    formatv("'axis' to be in [0, {0})", type.getRank()),
                    Twine(axis));
  checker.returns({"..."});
}

void LayerNormOp::check(Adaptor op, Checker &checker) {
  checkNorm(op, checker);
}

void RmsNormOp::check(Adaptor op, Checker &checker) { checkNorm(op, checker); }

void BatchNormOp::check(Adaptor op, Checker &checker) {
  SmallVector<int64_t> shape(getStaticShape(op.getInput()));
  int64_t axis = op.getAxis();
  if (axis < 0 || axis >= std::ssize(shape))
    return checker.require(
        false, formatv("'axis' to be in [0, {0})", shape.size()), Twine(axis));
  if (ShapedType::isStatic(shape[axis]))
    checker.bind("C", shape[axis], "input");
  checker.shape("gamma", op.getGamma(), {"C"});
  checker.shape("beta", op.getBeta(), {"C"});
  checker.shape("mean", op.getMean(), {"C"});
  checker.shape("variance", op.getVariance(), {"C"});
  checker.require(!op.getMean() == !op.getVariance(),
                  "both 'mean' and 'variance'", "only one");
  checkEpsilon(checker, "eps", op.getEps());

  shape[axis] = checker["C"].value_or(ShapedType::kDynamic);
  checker.returnsShape(shape);
  if (!op.getMean()) {
    checker.returns({"C"}, getComputeType(op.getOperands()));
    checker.returns({"C"}, getComputeType(op.getOperands()));
  }
}

void RopeOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"B", "H", "S", "D"});
  checkRopeTables(checker, op.getCos(), op.getSin());
  checker.returns({"B", "H", "S", "D"});
}

void AttentionOp::check(Adaptor op, Checker &checker) {
  checker.shape("query", op.getQuery(), {"B", "H", "Lq", "D"});
  checker.factor("key", op.getKey(), {"B", "G", "Lk", "D"});
  checker.factor("value", op.getValue(), {"B", "G", "Lk", "Dv"});
  if (auto heads = checker["H"], groups = checker["G"]; heads && groups)
    checker.require(
        *groups ? *heads % *groups == 0 : *heads == 0,
        formatv("a number of key heads that divides the {0} query heads",
                *heads),
        Twine(*groups));
  checker.broadcasts("bias", op.getBias(), {"B", "H", "Lq", "Lk"});
  checker.broadcasts("mask", op.getMask(), {"B", "H", "Lq", "Lk"});

  checkScale(op, checker);
  if (op.getSoftcap()) {
    double cap = op.getSoftcap()->convertToDouble();
    checker.require(std::isfinite(cap) && cap > 0,
                    "'softcap' to be finite and positive",
                    formatv("{0:e}", cap));
  }
  if (std::optional<int64_t> window = op.getWindow())
    checker.require(*window >= 0, "'window' to be at least 0", Twine(*window));
  checker.returns({"B", "H", "Lq", "Dv"});
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

void MatmulBiasActOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"...", "K"});
  checker.factor("weight", op.getWeight(), {"K", "N"});
  checker.broadcasts("bias", op.getBias(), {"...", "N"});
  checker.returns({"...", "N"});
}

void ResidualLayerNormOp::check(Adaptor op, Checker &checker) {
  checkResidualNorm(op, checker);
}

void ResidualRmsNormOp::check(Adaptor op, Checker &checker) {
  checkResidualNorm(op, checker);
}

void SwigluOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"...", "2*N"});
  if (auto width = checker["2*N"]) {
    checker.require(*width % 2 == 0, "the last axis of 'input' to be even",
                    Twine(*width));
    checker.bind("N", *width / 2, "input");
  }
  checker.returns({"...", "N"});
}

void LoraMatmulOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"...", "K"});
  checker.factor("weight", op.getWeight(), {"K", "N"});
  checker.factor("down", op.getDown(), {"K", "R"});
  checker.factor("up", op.getUp(), {"R", "N"});
  checkScale(op, checker);
  checker.returns({"...", "N"});
}

void AttentionBlockOp::check(Adaptor op, Checker &checker) {
  checkSelfAttention(op, checker, "N");
  checker.returns({"B", "S", "N"});
}

void TransformerLayerOp::check(Adaptor op, Checker &checker) {
  checkSelfAttention(op, checker, "E");
  checker.factor("up_weight", op.getUpWeight(), {"E", "F"});
  checker.factor("down_weight", op.getDownWeight(), {"F", "E"});
  checker.broadcasts("gamma1", op.getGamma1(), {"B", "S", "E"});
  checker.broadcasts("beta1", op.getBeta1(), {"B", "S", "E"});
  checker.broadcasts("up_bias", op.getUpBias(), {"B", "S", "F"});
  checker.broadcasts("down_bias", op.getDownBias(), {"B", "S", "E"});
  checker.broadcasts("gamma2", op.getGamma2(), {"B", "S", "E"});
  checker.broadcasts("beta2", op.getBeta2(), {"B", "S", "E"});
  checkEpsilon(checker, "eps1", op.getEps1());
  checkEpsilon(checker, "eps2", op.getEps2());
  checker.returns({"B", "S", "E"});
}

//===----------------------------------------------------------------------===//
// Recurrences
//===----------------------------------------------------------------------===//

void SelectiveScanOp::check(Adaptor op, Checker &checker) {
  checker.shape("input", op.getInput(), {"B", "S", "C"});
  checker.shape("delta", op.getDelta(), {"B", "S", "C"});
  checker.shape("decay", op.getDecay(), {"C", "N"});
  checker.shape("write", op.getWrite(), {"B", "S", "N"});
  checker.shape("read", op.getRead(), {"B", "S", "N"});
  checker.shape("state", op.getInitialState(), {"B", "C", "N"});
  checker.returns({"B", "S", "C"});
  checker.returns({"B", "C", "N"}, getComputeType(op.getOperands()));
}

void GatedDeltaNetOp::check(Adaptor op, Checker &checker) {
  checker.shape("query", op.getQuery(), {"B", "S", "H", "N"});
  checker.shape("key", op.getKey(), {"B", "S", "H", "N"});
  checker.shape("value", op.getValue(), {"B", "S", "H", "Nv"});
  checker.shape("gate", op.getGate(), {"B", "S", "H"});
  checker.shape("beta", op.getBeta(), {"B", "S", "H"});
  checker.shape("state", op.getInitialState(), {"B", "H", "N", "Nv"});
  checker.returns({"B", "S", "H", "Nv"});
  checker.returns({"B", "H", "N", "Nv"}, getComputeType(op.getOperands()));
}
