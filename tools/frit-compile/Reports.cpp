// Prints the report as JSON, and as a Graphviz graph.

#include "tools/frit-compile/Reports.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Signature.h"
#include "passes/rangeify/Report.h"
#include "tools/support/Report.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

namespace frit::tools {

void printJsonReport(raw_ostream &stream, const FritModuleInfo &module) {
  json::Array functions;
  for (const FritFunctionInfo &function :
       ArrayRef(module.functions, module.numFunctions)) {
    json::Array kernels;
    for (const FritKernelInfo &kernel :
         ArrayRef(function.kernels, function.numKernels)) {
      auto [schedule, missed] = StringRef(kernel.schedule).split('\n');
      auto [bytes, work] = StringRef(kernel.bytes).split('\n');
      kernels.push_back(json::Object{
          {"name", toUtf8(kernel.name)},
          {"schedule", schedule},
          {"missed", missed},
          {"ops", json::Array(llvm::map_to_vector(
                      ArrayRef(kernel.ops, kernel.numOps), toUtf8))},
          {"formula", toUtf8(kernel.formula)},
          {"bytes", toUtf8(bytes)},
          {"work", toUtf8(work)},
          {"boundary", toUtf8(kernel.boundary)},
          {"threads", kernel.threads},
          {"scratch_bytes", kernel.scratchBytes}});
    }
    functions.push_back(json::Object{{"name", toUtf8(function.name)},
                                     {"kernels", std::move(kernels)}});
  }
  json::OStream(stream, /*IndentSize=*/2)
      .value(json::Object{{"target", module.target},
                          {"functions", std::move(functions)}});
  stream << "\n";
}

namespace {
class GraphPrinter {
public:
  explicit GraphPrinter(raw_ostream &stream) : stream(stream) {}

  void print(func::FuncOp function);

private:
  static std::string quote(const Twine &text);
  size_t addNode(const Twine &label, StringRef shape);
  void openCluster(const Twine &label, StringRef style);
  void addEdge(Value from, size_t to);
  void print(Operation &op);

  raw_ostream &stream;
  size_t count = 0;
  /// The node that computes each tensor.
  DenseMap<Value, size_t> nodes;
  /// An edge that is written within a cluster would pull its ends into it.
  std::string edges;
};
} // namespace

std::string GraphPrinter::quote(const Twine &text) {
  std::string quoted = "\"";
  for (char c : toUtf8(text.str()))
    quoted += c == '\n'               ? "\\n"
              : c == '&'              ? "&amp;"
              : c == '"' || c == '\\' ? std::string{'\\', c}
              : uint8_t(c) < ' '      ? " "
                                      : std::string{c};
  return quoted + "\"";
}

size_t GraphPrinter::addNode(const Twine &label, StringRef shape) {
  stream << "  n" << count << " [shape=" << shape << ", label=" << quote(label)
         << "]\n";
  return count++;
}

void GraphPrinter::openCluster(const Twine &label, StringRef style) {
  stream << "subgraph cluster_" << count++ << " {\n  style=" << style
         << "\n  label=" << quote(label) << "\n";
}

void GraphPrinter::addEdge(Value from, size_t to) {
  if (auto found = nodes.find(from); found != nodes.end())
    edges += llvm::formatv("  n{0} -> n{1} [label={2}]\n", found->second, to,
                           quote(llvm::formatv(" {0}", from.getType())));
}

void GraphPrinter::print(Operation &op) {
  if (auto region = dyn_cast<kernel::RegionOp>(op)) {
    openCluster("kernel: " + region.getBoundary().value_or(""), "filled");
    for (Operation &inner : region.getBody()->without_terminator())
      print(inner);
    for (auto [result, value] : llvm::zip_equal(
             op.getResults(), region.getBody()->getTerminator()->getOperands()))
      nodes[result] = nodes.lookup(value);
    stream << "}\n";
    return;
  }
  if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
    return;

  StringRef name = op.getName().getStringRef();
  std::string source = describeSource(op.getLoc(), name);
  size_t node = addNode(
      StringRef(source).starts_with(name) ? source : name.str() + "\n" + source,
      "box");
  for (Value operand : op.getOperands())
    addEdge(operand, node);
  for (Value result : op.getResults())
    nodes[result] = node;
  // A scan is a loop: it feeds its step, and its step feeds it.
  for (Region &region : op.getRegions())
    for (Block &block : region) {
      for (Value argument : block.getArguments())
        if (isa<TensorType>(argument.getType()))
          nodes[argument] = node;
      for (Operation &inner : block)
        print(inner);
      for (Value yielded : block.back().getOperands())
        addEdge(yielded, node);
    }
}

void GraphPrinter::print(func::FuncOp function) {
  FailureOr<Signature> signature = Signature::read(function);
  if (function.isExternal() || failed(signature))
    return;
  openCluster("@" + function.getName(), "dashed");
  for (auto [argument, parameter] :
       llvm::zip_equal(function.getArguments(), signature->arguments))
    if (isa<TensorType>(argument.getType()))
      nodes[argument] = addNode(parameter.name, "ellipse");
  for (Operation &op : function.front())
    print(op);
  for (auto [value, parameter] : llvm::zip_equal(
           function.front().back().getOperands(), signature->results))
    addEdge(value, addNode(parameter.name, "ellipse"));
  stream << std::exchange(edges, "") << "}\n";
}

void printGraphvizReport(raw_ostream &stream, ModuleOp fused) {
  stream << "digraph {\n";
  GraphPrinter printer(stream);
  for (func::FuncOp function : fused.getOps<func::FuncOp>())
    printer.print(function);
  stream << "}\n";
}

} // namespace frit::tools
