// What only C++ can reach: inferred result types, and other projects' ops.

#include "dialects/fused/FusedOps.h"
#include "passes/unfuse/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace frit::fused;

namespace {

using Values = SmallVector<Value>;

/// Ops of `math`, on tensors, stand in for those of another project.
template <typename OpTy, Values (*Expand)(Operation *, OpBuilder &)>
struct Foreign
    : UnfusableOpInterface::ExternalModel<Foreign<OpTy, Expand>, OpTy> {
  FailureOr<Values> unfuse(Operation *op, OpBuilder &builder) const {
    return Expand(op, builder);
  }
};

Values toFused(Operation *op, OpBuilder &builder) {
  return {ActivationOp::create(builder, builder.getUnknownLoc(),
                               Activation::Exp, op->getOperand(0))};
}

Values toItself(Operation *op, OpBuilder &builder) {
  return {builder.clone(*op)->getResult(0)};
}

Values toNothing(Operation *, OpBuilder &) { return {}; }

class UnfuseTest : public testing::Test {
protected:
  UnfuseTest() {
    context.loadDialect<func::FuncDialect, math::MathDialect, FusedDialect>();
    math::CbrtOp::attachInterface<Foreign<math::CbrtOp, toFused>>(context);
    math::SinhOp::attachInterface<Foreign<math::SinhOp, toItself>>(context);
    math::CoshOp::attachInterface<Foreign<math::CoshOp, toNothing>>(context);
  }

  /// The IR after unfusing a function of one op, or else the error.
  std::string unfuse(StringRef op, frit::UnfusePassOptions options = {}) {
    std::string text = "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {"
                       "  %y = " +
                       op.str() +
                       " %x : tensor<4xf32> loc(\"here\")"
                       "  return %y : tensor<4xf32> }";
    std::string said;
    ScopedDiagnosticHandler handler(
        &context, [&](Diagnostic &diagnostic) { said += diagnostic.str(); });
    auto module = parseSourceString<ModuleOp>(text, &context);
    PassManager passes(&context);
    passes.addPass(frit::createUnfusePass(std::move(options)));
    llvm::raw_string_ostream os(said);
    if (module && succeeded(passes.run(*module)))
      module->print(os, OpPrintingFlags().enableDebugInfo().useLocalScope());
    return said;
  }

  Value tensor(ArrayRef<int64_t> shape, Type elementType) {
    return block.addArgument(RankedTensorType::get(shape, elementType), loc);
  }

  MLIRContext context;
  OpBuilder builder{&context};
  Location loc = builder.getUnknownLoc();
  Block block;
};

testing::AssertionResult holds(StringRef text, StringRef part) {
  return testing::AssertionResult(text.contains(part)) << text.str();
}

std::string resultTypes(OwningOpRef<Operation *> op) {
  return llvm::formatv(
      "{0}", llvm::make_range(op->result_type_begin(), op->result_type_end()));
}

TEST_F(UnfuseTest, ForeignOpExpandsAllTheWay) {
  std::string ir = unfuse("math.cbrt");
  EXPECT_TRUE(holds(ir, "pw.map"));
  EXPECT_TRUE(holds(ir, R"(: f32 loc("math.cbrt"("here")))"));
  EXPECT_FALSE(holds(ir, "fused."));
}

TEST_F(UnfuseTest, ForeignOpCanBeChosenByName) {
  EXPECT_TRUE(
      holds(unfuse("math.cbrt", {.ops = {"math.cbrt"}}), "fused.activation"));
}

TEST_F(UnfuseTest, FaultyExpansionsAreErrors) {
  EXPECT_TRUE(holds(unfuse("math.sinh"), "does it expand to itself?"));
  EXPECT_TRUE(holds(unfuse("math.cosh"), "expected an expansion of types"));
}

TEST_F(UnfuseTest, InferenceTakesEachExtentFromAnyOperand) {
  constexpr int64_t any = ShapedType::kDynamic;
  Type f16 = builder.getF16Type();
  EXPECT_EQ(resultTypes({MatmulBiasActOp::create(
                builder, loc, tensor({any, 5, 8}, f16), tensor({8, any}, f16),
                tensor({3}, builder.getF32Type()), ActivationAttr())}),
            "tensor<?x5x3xf16>");
  EXPECT_EQ(resultTypes({SwigluOp::create(builder, loc, tensor({6}, f16))}),
            "tensor<3xf16>");

  Value x = tensor({any, any, 4}, f16), p = tensor({2, any, any}, f16);
  EXPECT_EQ(resultTypes({SelectiveScanOp::create(
                builder, loc, x, x, tensor({any, 3}, f16), p, p, Value())}),
            "tensor<2x?x4xf16>, tensor<2x4x3xf32>");
}

} // namespace
