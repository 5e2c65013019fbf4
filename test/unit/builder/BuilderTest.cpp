// Which ops the builder emits. Tests of its users check what those compute.

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Factor.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace frit;
using namespace frit::builder;

namespace {

constexpr int64_t kDynamic = ShapedType::kDynamic;

class BuilderTest : public testing::Test {
protected:
  BuilderTest() {
    context.loadDialect<axis::AxisDialect, pw::PwDialect, view::ViewDialect,
                        func::FuncDialect, tensor::TensorDialect>();
    function = func::FuncOp::create(e, "f", e.getFunctionType({}, {}));
    e.setInsertionPointToEnd(function->addEntryBlock());
  }

  Tensor input(ArrayRef<int64_t> shape, DType type) {
    return e(e.getBlock()->addArgument(RankedTensorType::get(shape, type.type),
                                       e.getLoc()),
             type.isUnsigned);
  }

  /// The names of the ops emitted since the last call, once `x` is one of them.
  /// Constants, sizes and terminators are left out.
  std::string emit(const Tensor &x) {
    EXPECT_EQ(getStaticSizes(x.getShape()),
              cast<ShapedType>(x.get().getType()).getShape());
    EXPECT_EQ(x.getDType().type, getElementTypeOrSelf(x.get()));
    SmallVector<StringRef> names;
    e.getBlock()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!seen.insert(op).second || op->getNumResults() == 0 ||
          isa<arith::ConstantOp>(op) || op->getResult(0).getType().isIndex())
        return;
      EXPECT_TRUE(succeeded(verify(op)));
      names.push_back(op->getName().stripDialect());
    });
    return llvm::join(names, " ");
  }

  MLIRContext context;
  Expansion e{UnknownLoc::get(&context), &context};
  OwningOpRef<func::FuncOp> function;
  DenseSet<Operation *> seen;
  DType f16 = e.getF16Type(), f32 = e.getF32Type(), i32 = e.getI32Type();
  DType u8{e.getI8Type(), /*isUnsigned=*/true};
};

TEST_F(BuilderTest, AFormulaIsOneMap) {
  Tensor x = input({4}, f32);
  EXPECT_EQ(emit(select(x < 0, exp(x) - 1, x)), "map cmpf exp subf select");
}

TEST_F(BuilderTest, AFormulaKnowsItsTypeBeforeItIsEmitted) {
  Tensor x = input({4}, f32), u = input({4}, u8);
  EXPECT_EQ((1 / x).getDType(), f32);
  EXPECT_EQ((u ^ 1).getDType(), u8);
  EXPECT_EQ((u < 1).getDType(), DType(e.getI1Type()));
}

TEST_F(BuilderTest, WhatIsBroadcastIsComputedOnce) {
  Tensor x = input({kDynamic, 8}, f32), row = input({8}, f32);
  EXPECT_EQ(emit(x * exp(row)), "map exp expand map mulf");
}

TEST_F(BuilderTest, FloatsAreWidenedOnlyIfTheExpansionSaysSo) {
  Tensor x = input({4}, f16);
  EXPECT_EQ(emit(x + x), "map addf");
  e.wide = e.getF32Type();
  EXPECT_EQ(emit((x + x).as(f16)), "map extf addf truncf");
}

TEST_F(BuilderTest, SignPicksTheOp) {
  Tensor i = input({4}, i32), u = input({4}, u8);
  EXPECT_EQ(emit(max(i / 3 >> 1, 0).to(f32)), "map divsi shrsi maxsi sitofp");
  EXPECT_EQ(emit(max(u / 3 >> 1, 0).to(f32)), "map divui shrui maxui uitofp");
  EXPECT_EQ(emit((i < 0).to(i32)), "map cmpi extui");
  EXPECT_EQ(emit(i.to({i32.type, /*isUnsigned=*/true}) % 7), "map remui");
}

TEST_F(BuilderTest, SignOutlastsViewsAndReachesAxisOps) {
  Tensor u = input({4, 6}, u8).flip(0).window(1, 2).pad(0, 1, 1);
  Tensor top = reduce(Combiner::Max, u, 2);
  EXPECT_EQ(emit(top), "flip window pad reduce");
  EXPECT_EQ(top.get().getDefiningOp<axis::ReduceOp>().getCombiner(),
            Combiner::UMax);
  EXPECT_EQ(emit(reduce(Combiner::Sum, u, 2, i32)), "map extui reduce");
}

TEST_F(BuilderTest, ViewsThatMoveNothingAreNotEmitted) {
  Tensor x = input({kDynamic, 6}, f32);
  Tensor same = x.reshape(x.getShape()).moveAxis(1, 1).pad(0, 0, 0);
  EXPECT_EQ(same.narrow(0, 0, x.size(0)).get(), x.get());
}

TEST_F(BuilderTest, OnlyTheConstantOneBroadcasts) {
  Size n = input({kDynamic}, f32).size(0);
  EXPECT_EQ(broadcast({n, 1}, {5}), Sizes({n, 5}));
  EXPECT_EQ(broadcast({n}, {5}), Sizes{5});
  EXPECT_EQ(broadcast({4}, {5}), std::nullopt);
}

TEST_F(BuilderTest, LabelsSayWhatIsSummed) {
  enum : uint8_t { Batch, I, J, K };
  Factor a{input({3, 2, 5}, f32), {I, Batch, K}};
  Factor b{input({2, 5, 4}, f32), {Batch, K, J}};
  Factor c = contract(a, b, {Batch, I, J});
  EXPECT_EQ(c.labels, Labels({Batch, I, J}));
  EXPECT_EQ(emit(c.spread({J, K, Batch, I}, {4, 7, 2, 3})),
            "contract permute reshape expand");
}

} // namespace
