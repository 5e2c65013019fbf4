// Writes a formula out as a `kernel.func`.

#include "passes/rangeify/WriteKernel.h"

#include "dialects/common/SizeHints.h"
#include "passes/rangeify/ProgramSignature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

SmallVector<WeightedTerm> getWeightedTerms(IndexExpr expr) {
  SmallVector<WeightedTerm> products;
  SmallVector<SmallVector<Term, 2>, 4> weights;
  for (Term term : expr.getTerms()) {
    auto varies = [](const Atom *atom) {
      return !atom->expr.getRanges().empty();
    };
    auto varying = llvm::filter_to_vector<2>(term.factors, varies);
    llvm::erase_if(term.factors, varies);
    size_t same =
        llvm::find_if(products, [&](auto &p) { return p.varying == varying; }) -
        products.begin();
    if (same == products.size()) {
      products.push_back({varying, {}});
      weights.emplace_back();
    }
    weights[same].push_back(std::move(term));
  }
  for (auto [product, terms] : llvm::zip_equal(products, weights))
    product.weight = expr.getAlgebra().getSum(terms);
  return products;
}

static void collectSizes(IndexExpr expr,
                         llvm::SmallSetVector<IndexExpr, 4> &sizes) {
  for (const WeightedTerm &product : getWeightedTerms(expr)) {
    if (product.isFromHost())
      sizes.insert(product.weight);
    else
      for (const Term &term : product.weight.getTerms())
        for (const Atom *atom : term.factors)
          sizes.insert(atom->expr);
    for (const Atom *atom : product.varying) {
      if (!atom->isVariable()) {
        collectSizes(atom->lhs, sizes);
        collectSizes(atom->rhs, sizes);
      }
    }
  }
}

void KernelArguments::collectScalars(const Formula &formula) {
  auto collectExtents = [&](ArrayRef<IndexExpr> ranges) {
    for (IndexExpr range : ranges)
      collectSizes(getExtent(range), sizes);
  };
  collectExtents(formula.rows);
  if (formula.time)
    collectExtents(formula.time);
  if (formula.order)
    collectExtents(formula.order->rank);
  for (const Carry &carry : formula.carries)
    collectExtents(carry.ranges);
  for (const Store &store : formula.stores) {
    collectExtents(store.ranges);
    collectSizes(store.address, sizes);
  }
  for (const Node *node : formula.getNodes()) {
    if (node->isLoop())
      collectExtents(node->exprs);
    for (IndexExpr expr : node->exprs)
      if (node->kind != Node::State)
        collectSizes(expr, sizes);
    if (node->kind == Node::Argument)
      scalars.insert(node->source);
  }
}

namespace {
/// Some index expressions as an affine map and its operands.
struct Application {
  AffineMapAttr map;
  SmallVector<Value> operands;
};

class KernelWriter {
public:
  KernelWriter(const Formula &formula, const KernelArguments &arguments,
               Location loc)
      : formula(formula), arguments(arguments), loc(loc),
        builder(loc.getContext()) {}

  kernel::FuncOp write();

private:
  kernel::FuncOp createFunction();
  Application apply(ArrayRef<IndexExpr> exprs);
  void writeNodes(ArrayRef<const Node *> roots, ArrayRef<IndexExpr> inScope);
  Value writeNode(const Node *node);
  void writeLoop(Operation *loop, ArrayRef<IndexExpr> ranges,
                 ArrayRef<const Node *> roots, function_ref<void()> finish);
  template <typename OpTy, typename... Types>
  OpTy createLoop(ArrayRef<IndexExpr> ranges, Types... resultTypes);
  void writeStores(ArrayRef<Store> stores);
  void writeSteps();
  void writeSort(const Order &order);

  const Formula &formula;
  const KernelArguments &arguments;
  Location loc;
  OpBuilder builder;
  /// The kernel's argument for each tensor and scalar of the function.
  DenseMap<Value, Value> parameters;
  Value status;
  DenseMap<IndexExpr, Value> variables;
  DenseMap<const Node *, Value> values;
  /// The buffer of each state, and the address in it.
  DenseMap<const Node *, std::pair<Value, IndexExpr>> states;
  Ranges scope;
};
} // namespace

kernel::FuncOp KernelWriter::createFunction() {
  auto function = kernel::FuncOp::create(
      builder, loc, "kernel", builder.getFunctionType({}, {}), {}, {}, {}, {});
  Block *body = builder.createBlock(&function.getRegion());
  for (Value tensor : arguments.tensors) {
    Type type = getElementTypeOrSelf(tensor);
    if (!isa<kernel::BufferType>(type))
      type = getBufferType(type);
    parameters[tensor] = body->addArgument(type, loc);
  }
  for (auto [output, input] : arguments.inPlace)
    parameters[output] = parameters.lookup(input);
  if (!arguments.faults.empty())
    status =
        body->addArgument(kernel::BufferType::get(builder.getI32Type()), loc);
  for (IndexExpr size : arguments.sizes)
    variables[size] = body->addArgument(builder.getIndexType(), loc);
  for (Value scalar : arguments.scalars)
    parameters[scalar] = body->addArgument(scalar.getType(), loc);

  function.setType(builder.getFunctionType(body->getArgumentTypes(), {}));
  for (IndexExpr size : arguments.sizes) {
    unsigned position = cast<BlockArgument>(variables[size]).getArgNumber();
    if (size.isNonNegative())
      function.setArgAttr(position, kernel::kSizeAttr, builder.getUnitAttr());
    if (int64_t most = size.getInterval().high;
        size.isNonNegative() && most < Interval::kInfinity)
      function.setArgAttr(position, kKernelBoundAttr,
                          builder.getI64IntegerAttr(most));
    if (std::optional<int64_t> likely = getLikelyValue(size))
      function.setArgAttr(position, kKernelHintAttr,
                          builder.getI64IntegerAttr(*likely));
  }
  return function;
}

Application KernelWriter::apply(ArrayRef<IndexExpr> exprs) {
  llvm::SmallMapVector<Value, unsigned, 4> dims, symbols;
  auto number = [](auto &known, Value value) {
    return known.try_emplace(value, known.size()).first->second;
  };
  auto convertWeight = [&](const WeightedTerm &product) {
    auto getSymbol = [&](IndexExpr size) {
      return builder.getAffineSymbolExpr(number(symbols, variables.at(size)));
    };
    if (product.isFromHost())
      return getSymbol(product.weight);
    AffineExpr sum = builder.getAffineConstantExpr(0);
    for (const Term &term : product.weight.getTerms()) {
      AffineExpr factors = builder.getAffineConstantExpr(1);
      for (const Atom *atom : term.factors)
        factors = factors * getSymbol(atom->expr);
      sum = sum + factors * term.coefficient;
    }
    return sum;
  };
  auto convert = [&](auto &self, IndexExpr expr) -> AffineExpr {
    AffineExpr sum = builder.getAffineConstantExpr(0);
    for (const WeightedTerm &product : getWeightedTerms(expr)) {
      AffineExpr factors = builder.getAffineConstantExpr(1);
      for (const Atom *atom : product.varying) {
        assert(atom->kind != Atom::Minimum && "only sizes have minima");
        if (atom->kind == Atom::Range) {
          factors = factors * builder.getAffineDimExpr(
                                  number(dims, variables.at(atom->expr)));
          continue;
        }
        AffineExpr lhs = self(self, atom->lhs), rhs = self(self, atom->rhs);
        factors = factors * (atom->kind == Atom::Quotient ? lhs.floorDiv(rhs)
                                                          : lhs % rhs);
      }
      sum = sum + factors * convertWeight(product);
    }
    return sum;
  };
  auto results = llvm::map_to_vector(
      exprs, [&](IndexExpr expr) { return convert(convert, expr); });
  Application application = {
      AffineMapAttr::get(AffineMap::get(dims.size(), symbols.size(), results,
                                        builder.getContext())),
      llvm::to_vector(dims.keys())};
  llvm::append_range(application.operands, symbols.keys());
  return application;
}

/// Writes what `roots` need of the nodes that depend on the ranges in scope.
void KernelWriter::writeNodes(ArrayRef<const Node *> roots,
                              ArrayRef<IndexExpr> inScope) {
  auto isWritten = [&](const Node *node) { return values.contains(node); };
  for (const Node *node : Formula::collect(roots, isWritten)) {
    bool ready = llvm::all_of(node->ranges, [&](IndexExpr range) {
      return llvm::is_contained(inScope, range);
    });
    if (ready && !values.contains(node)) {
      Value value = writeNode(node);
      values[node] = value;
    }
  }
}

void KernelWriter::writeLoop(Operation *loop, ArrayRef<IndexExpr> ranges,
                             ArrayRef<const Node *> roots,
                             function_ref<void()> finish) {
  OpBuilder::InsertionGuard guard(builder);
  auto outerValues = values;
  auto outerVariables = variables;
  Block *body = builder.createBlock(&loop->getRegion(0));
  for (IndexExpr range : ranges)
    variables[range] = body->addArgument(builder.getIndexType(), loc);
  scope.append(ranges.begin(), ranges.end());
  writeNodes(roots, Ranges(scope));
  finish();
  scope.pop_back_n(ranges.size());
  values = std::move(outerValues);
  variables = std::move(outerVariables);
}

Value KernelWriter::writeNode(const Node *node) {
  Location at = node->loc;
  auto getOperands = [&] {
    return llvm::map_to_vector(node->operands, [&](const Node *operand) {
      return values.at(operand);
    });
  };
  if (node->kind == Node::Scalar)
    return node->createOp(builder, getOperands());
  if (node->kind == Node::Argument)
    return parameters.at(node->source);

  if (node->kind == Node::State) {
    auto [buffer, address] = states.at(node);
    auto [map, operands] = apply(address);
    return kernel::LoadOp::create(builder, at, node->type, buffer, /*mask=*/{},
                                  map, operands);
  }

  auto [map, operands] =
      apply(node->isLoop() ? ArrayRef(getExtents(node->exprs))
                           : ArrayRef(node->exprs));
  Value mask = values.lookup(node->mask);
  Operation *loop = nullptr;
  switch (node->kind) {
  case Node::Index:
    return kernel::IndexOp::create(builder, at, node->type, map, operands);
  case Node::Mask:
    return kernel::MaskOp::create(builder, at, node->type, map, operands);
  case Node::Load:
    return kernel::LoadOp::create(builder, at, node->type,
                                  parameters.at(node->source), mask, map,
                                  operands);
  case Node::Clamp:
    return variables[node->variable] = kernel::ClampOp::create(
               builder, at, node->type, getOperands()[0], status,
               builder.getI32IntegerAttr(int32_t(arguments.faults.at(node))),
               mask, map, operands);
  case Node::Element:
    return kernel::LoadOp::create(builder, at, node->type, getOperands()[0],
                                  mask, map, operands);
  case Node::Line:
    loop = kernel::StateOp::create(
        builder, at, kernel::BufferType::get(node->type, true), map, operands);
    break;
  case Node::Contract:
    loop = kernel::ContractOp::create(builder, at, node->type, map, operands);
    if (node->attributes)
      loop->setDiscardableAttrs(node->attributes);
    break;
  default:
    loop = kernel::ReduceOp::create(
        builder, at, node->type,
        CombinerAttr::get(builder.getContext(), node->combiner), map, operands);
  }
  writeLoop(loop, node->exprs, node->operands,
            [&] { kernel::YieldOp::create(builder, at, getOperands()); });
  return loop->getResult(0);
}

template <typename OpTy, typename... Types>
OpTy KernelWriter::createLoop(ArrayRef<IndexExpr> ranges,
                              Types... resultTypes) {
  auto [map, operands] = apply(getExtents(ranges));
  return OpTy::create(builder, loc, resultTypes..., map, operands);
}

/// Writes `stores` into the row, with one loop for those that share ranges.
void KernelWriter::writeStores(ArrayRef<Store> stores) {
  llvm::SmallMapVector<ArrayRef<IndexExpr>, SmallVector<Store, 2>, 2> loops;
  loops[{}];
  for (const Store &store : stores)
    loops[store.ranges].push_back(store);
  auto getInputs = [&](ArrayRef<Store> some) {
    SmallVector<const Node *> inputs;
    for (const Store &store : some)
      inputs.append(formula.getInputs(store));
    return inputs;
  };
  writeNodes(getInputs(stores), Ranges(scope));
  for (auto &loop : loops) {
    auto finish = [&] {
      for (const Store &store : loop.second) {
        auto [map, operands] = apply(store.address);
        kernel::StoreOp::create(
            builder, loc, values.at(store.value),
            parameters.lookup_or(store.target, store.target),
            store.combiner
                ? CombinerAttr::get(builder.getContext(), *store.combiner)
                : nullptr,
            store.isTotal ? builder.getUnitAttr() : nullptr, map, operands);
      }
    };
    if (loop.first.empty())
      finish();
    else
      writeLoop(createLoop<kernel::ParallelOp>(loop.first), loop.first,
                getInputs(loop.second), finish);
  }
}

void KernelWriter::writeSteps() {
  SmallVector<Store> eachStep, final;
  for (const Store &store : formula.stores)
    (store.isFinal ? final : eachStep).push_back(store);
  for (const Carry &carry : formula.carries) {
    writeNodes(carry.initial, Ranges(scope));
    auto state = createLoop<kernel::StateOp>(
        carry.ranges, kernel::BufferType::get(carry.state->type, true));
    writeLoop(state, carry.ranges, carry.initial, [&] {
      kernel::YieldOp::create(builder, loc, values.at(carry.initial));
    });
    IndexExpr address = formula.getAlgebra().flatten(carry.ranges);
    states[carry.state] = {state, address};
    eachStep.push_back({carry.next, state, address, carry.ranges});
  }
  for (const Store &store : eachStep)
    writeNodes(formula.getInputs(store), Ranges(scope));
  writeLoop(createLoop<kernel::ScanOp>(formula.time), formula.time, {},
            [&] { writeStores(eachStep); });
  // The states outlive the steps.
  scope.push_back(formula.time);
  writeStores(final);
  scope.pop_back();
}

void KernelWriter::writeSort(const Order &order) {
  Ranges ranges = {formula.time, order.rank};
  auto [map, operands] = apply(getExtents(ranges));
  auto sort =
      kernel::SortOp::create(builder, loc, order.isDescending, order.isUnsigned,
                             map.getValue(), operands);
  writeLoop(sort, ranges, order.key, [&] {
    writeStores(formula.stores);
    kernel::YieldOp::create(builder, loc, values.at(order.key));
  });
}

kernel::FuncOp KernelWriter::write() {
  kernel::FuncOp function = createFunction();
  if (!formula.rows.empty())
    for (const Store &store : formula.stores)
      writeNodes(formula.getInputs(store), {});
  writeLoop(createLoop<kernel::ParallelOp>(formula.rows), formula.rows, {},
            [&] {
              if (formula.order)
                writeSort(*formula.order);
              else if (formula.time)
                writeSteps();
              else
                writeStores(formula.stores);
            });
  return function;
}

kernel::FuncOp writeKernel(const Formula &formula,
                           const KernelArguments &arguments, Location loc) {
  return KernelWriter(formula, arguments, loc).write();
}

bool isSameKernel(kernel::FuncOp a, kernel::FuncOp b) {
  return a.getArgAttrsAttr() == b.getArgAttrsAttr() &&
         OperationEquivalence::isRegionEquivalentTo(
             &a.getRegion(), &b.getRegion(),
             OperationEquivalence::IgnoreLocations);
}

} // namespace frit
