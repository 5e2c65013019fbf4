// Build, compile and run a graph in C++.
//
//   frit::builder::Graph graph;
//   auto a = graph.input("a", "f32", {FRIT_DYNAMIC, 8});
//   auto w = graph.input("w", "f32", {8});
//   auto function = graph.compile({(a * w + 1).silu()});
//
// Inline C++20 over frit.h: it needs no header of LLVM's, and ties a program to
// no compiler. Every failure throws an Error; that of an op names the caller's
// line. docs/builder.md lists the ops.

#ifndef FRIT_API_INCLUDE_FRIT_HPP
#define FRIT_API_INCLUDE_FRIT_HPP

#include "frit.h"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace frit::builder {

class Error : public std::runtime_error {
public:
  Error(FritStatus status, const std::string &message)
      : runtime_error(message), status(status) {}

  FritStatus status;
};

inline void check(FritStatus status) {
  if (status != FRIT_OK)
    throw Error(status, fritLastError());
}

/// The caller's place, as a default argument.
struct Place : std::source_location {
  Place(source_location where = current()) : source_location(where) {}
};

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

/// A row-major tensor in host memory.
struct Array {
  /// Zeros.
  Array(DLDataType dtype, std::vector<int64_t> shape)
      : dtype(dtype), shape(std::move(shape)) {
    size_t size = dtype.bits / 8;
    for (int64_t extent : this->shape)
      if (extent < 0 || __builtin_mul_overflow(size, extent, &size))
        throw Error(FRIT_INVALID_ARGUMENT, "an array's extent is out of range");
    bytes.resize(size);
  }

  template <typename T>
  Array(std::vector<int64_t> shape, const std::vector<T> &elements)
      : Array(getDType<T>(), std::move(shape)) {
    if (elements.size() != as<T>().size())
      throw Error(FRIT_INVALID_ARGUMENT,
                  "expected " + std::to_string(as<T>().size()) +
                      " elements for the array's shape, found " +
                      std::to_string(elements.size()));
    std::copy(elements.begin(), elements.end(), as<T>().begin());
  }

  template <typename T>
    requires std::is_arithmetic_v<T>
  static DLDataType getDType() {
    uint8_t code = std::same_as<T, bool>    ? FRIT_DL_BOOL
                   : std::floating_point<T> ? int(kDLFloat)
                   : std::is_signed_v<T>    ? int(kDLInt)
                                            : int(kDLUInt);
    return {code, sizeof(T) * 8, 1};
  }

  template <typename T>
  std::span<T> as() {
    if (dtype.code != getDType<T>().code || dtype.bits != sizeof(T) * 8)
      throw Error(FRIT_INVALID_ARGUMENT, "the array has another element type");
    return {reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)};
  }

  DLTensor describe() const {
    return {const_cast<std::byte *>(bytes.data()),
            {kDLCPU, 0},
            int(shape.size()),
            dtype,
            const_cast<int64_t *>(shape.data()),
            nullptr,
            0};
  }

  DLDataType dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// A compiled graph. It needs a device only when it is called.
class Function {
public:
  using Argument = std::variant<Array, int64_t, double>;

  explicit Function(std::string file) : file(std::move(file)) {
    FritModule *loaded;
    check(fritModuleLoad(this->file.data(), this->file.size(), &loaded));
    module.reset(loaded, fritModuleRelease);
  }

  /// The contents of a .frit file.
  const std::string &getBytes() const { return file; }
  const FritFunctionInfo &getInfo() const {
    return fritModuleInfo(module.get())->functions[0];
  }

  /// For fritRun, which takes tensors where they are.
  FritInstance *getInstance() {
    if (FritInstance *created; !instance) {
      check(fritInstanceCreate(module.get(), nullptr, &created));
      instance.reset(created, fritInstanceRelease);
    }
    return instance.get();
  }

  /// Copies the arguments to the default device, and the results back.
  std::vector<Array> operator()(const std::vector<Argument> &arguments);

private:
  std::string file;
  std::shared_ptr<FritModule> module;
  std::shared_ptr<FritInstance> instance;
};

inline std::vector<Array>
Function::operator()(const std::vector<Argument> &arguments) {
  FritDevice *device;
  check(fritDeviceGet(fritModuleInfo(module.get())->backend, 0, &device));
  std::span parameters(getInfo().results, getInfo().numResults);
  std::vector<std::shared_ptr<void>> memory;
  std::vector<DLTensor> tensors;
  tensors.reserve(arguments.size() + parameters.size());
  auto allocate = [&](const Array &array) {
    DLTensor &tensor = tensors.emplace_back(array.describe());
    tensor.device = fritDeviceInfo(device)->dlDevice;
    check(fritMemoryAllocate(device, array.bytes.size(), &tensor.data));
    memory.emplace_back(tensor.data, std::bind_front(fritMemoryFree, device));
    return &tensor;
  };

  std::vector<FritValue> values(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    values[i].kind = int64_t(arguments[i].index());
    if (const Array *array = std::get_if<Array>(&arguments[i])) {
      values[i].tensor = allocate(*array);
      check(fritMemoryWrite(device, values[i].tensor->data, 0,
                            array->bytes.data(), array->bytes.size(), nullptr));
    } else if (const double *real = std::get_if<double>(&arguments[i])) {
      values[i].real = *real;
    } else {
      values[i].integer = std::get<int64_t>(arguments[i]);
    }
  }
  FritCall call{};
  call.arguments = values.data();
  call.numArguments = values.size();
  std::vector<int64_t> extents;
  for (const FritParameter &result : parameters)
    extents.resize(extents.size() + result.rank);
  check(fritQuery(getInstance(), &call, extents.data(), nullptr, nullptr));

  std::vector<Array> results;
  std::vector<const DLTensor *> places;
  results.reserve(parameters.size());
  for (auto next = extents.begin(); const FritParameter &result : parameters) {
    results.emplace_back(result.dtype, std::vector(next, next + result.rank));
    next += result.rank;
    places.push_back(result.reuses < 0 ? allocate(results.back())
                                       : values[result.reuses].tensor);
  }
  call.results = places.data();
  call.numResults = places.size();
  check(fritRun(getInstance(), &call));
  check(fritSynchronize(getInstance(), nullptr));
  for (size_t i = 0; i < results.size(); ++i)
    check(fritMemoryRead(device, places[i]->data, 0, results[i].bytes.data(),
                         results[i].bytes.size(), nullptr));
  return results;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

class Node;
using Nodes = std::vector<Node>;
using Handle = std::shared_ptr<FritGraph>;

/// A node, a number or a string, and where it was written.
struct Operand {
  Operand(const Node &node, Place place = {});
  Operand(std::integral auto number, Place place = {}) : place(place) {
    value.kind = FRIT_OPERAND_INTEGER;
    value.integer = int64_t(number);
  }
  Operand(std::floating_point auto number, Place place = {}) : place(place) {
    value.kind = FRIT_OPERAND_REAL;
    value.real = double(number);
  }
  Operand(const char *string, Place place = {}) : place(place) {
    value.kind = FRIT_OPERAND_STRING;
    value.string = string;
  }

  FritOperand value{};
  Handle graph;
  Place place;
};
using Operands = std::vector<Operand>;

/// An operand, or a list of them, with a key: `{"eps", 1e-6}`.
struct Option {
  Option(const char *key, Operand value) : key(key), values{std::move(value)} {}
  Option(const char *key, std::initializer_list<Operand> values)
      : key(key), values(values) {}
  Option(const char *key, Operands values)
      : key(key), values(std::move(values)) {}

  const char *key;
  Operands values;
};
using Options = std::vector<Option>;

/// Adds any op, to `graph` or else to that of its operands.
Nodes apply(const char *name, const Operands &operands,
            const Options &options = {}, Place place = {}, Handle graph = {});

/// A tensor or a scalar that a graph computes.
class Node {
public:
  Node(Handle graph, FritNode id) : graph(std::move(graph)), id(id) {}

  /// "f32", "u8", "i1", "index".
  std::string dtype() const { return describe().dtype; }
  /// FRIT_DYNAMIC stands for a run-time extent.
  std::vector<int64_t> shape() const {
    FritNodeInfo info = describe();
    return {info.shape, info.shape + std::max(info.rank, 0)};
  }

  /// Any op with one result, of which this node is the first operand.
  Node apply(const char *name, Operands others = {},
             const Options &options = {}, Place place = {}) const;

  /// An extent as a scalar, which serves wherever a size does.
  Node size(int64_t axis, Place p = {}) const {
    return apply("size", {}, {{"axis", axis}}, p);
  }
  Node to(const char *dtype, Place p = {}) const {
    return apply("cast", {}, {{"dtype", dtype}}, p);
  }

#define FRIT_UNARY(name)                                                       \
  Node name(Place p = {}) const { return apply(#name, {}, {}, p); }
  // clang-format off
  FRIT_UNARY(abs) FRIT_UNARY(exp) FRIT_UNARY(log) FRIT_UNARY(sqrt)
  FRIT_UNARY(rsqrt) FRIT_UNARY(sin) FRIT_UNARY(cos) FRIT_UNARY(tanh)
  FRIT_UNARY(erf) FRIT_UNARY(relu) FRIT_UNARY(sigmoid) FRIT_UNARY(silu)
  FRIT_UNARY(gelu) FRIT_UNARY(gelu_tanh) FRIT_UNARY(transpose)
#undef FRIT_UNARY

#define FRIT_BINARY(name)                                                      \
  Node name(Operand other, Place p = {}) const {                               \
    return apply(#name, {other}, {}, p);                                       \
  }
  FRIT_BINARY(matmul) FRIT_BINARY(maximum) FRIT_BINARY(minimum)
  FRIT_BINARY(pow) FRIT_BINARY(floordiv)
#undef FRIT_BINARY

/// With no axes these reduce all. With `keep` the axes stay, with extent 1.
#define FRIT_REDUCTION(name)                                                   \
  Node name(Operands axes = {}, bool keep = false, Place p = {}) const {       \
    return apply(#name, {}, {{"axes", axes}, {"keep", keep}}, p);              \
  }
  FRIT_REDUCTION(sum) FRIT_REDUCTION(product) FRIT_REDUCTION(mean)
  FRIT_REDUCTION(max) FRIT_REDUCTION(min) FRIT_REDUCTION(any)
  FRIT_REDUCTION(all) FRIT_REDUCTION(argmax) FRIT_REDUCTION(argmin)
#undef FRIT_REDUCTION

  Node softmax(int64_t axis = -1, Place p = {}) const {
    return apply("softmax", {}, {{"axis", axis}}, p);
  }
  // clang-format on

  /// One extent may be -1, for what is left.
  Node reshape(Operands shape, Place p = {}) const {
    return apply("reshape", {}, {{"shape", shape}}, p);
  }
  Node expand(Operands shape, Place p = {}) const {
    return apply("expand", {}, {{"shape", shape}}, p);
  }
  Node permute(Operands axes, Place p = {}) const {
    return apply("permute", {}, {{"axes", axes}}, p);
  }
  Node flip(Operands axes, Place p = {}) const {
    return apply("flip", {}, {{"axes", axes}}, p);
  }
  Node narrow(int64_t axis, Operand start, Operand size, int64_t step = 1,
              Place p = {}) const {
    return apply(
        "narrow", {},
        {{"axis", axis}, {"start", start}, {"size", size}, {"step", step}}, p);
  }
  Node pad(Operands low, Operands high, Operand fill = 0, Place p = {}) const {
    return apply("pad", {}, {{"low", low}, {"high", high}, {"fill", fill}}, p);
  }

  Handle graph;
  FritNode id;

private:
  FritNodeInfo describe() const {
    FritNodeInfo info;
    check(fritGraphDescribe(graph.get(), id, &info));
    return info;
  }
};

inline Operand::Operand(const Node &node, Place place)
    : graph(node.graph), place(place) {
  value.kind = FRIT_OPERAND_NODE;
  value.node = node.id;
}

inline Nodes apply(const char *name, const Operands &operands,
                   const Options &options, Place place, Handle graph) {
  std::vector<FritOperand> all;
  auto append = [&](const char *key, const Operands &values) {
    for (const Operand &each : values) {
      all.emplace_back(each.value).key = key;
      graph = graph ? graph : each.graph;
    }
  };
  append(nullptr, operands);
  for (const Option &option : options)
    append(option.key, option.values);
  FritOp op{name,         all.data(),    all.size(), place.file_name(),
            place.line(), place.column()};
  const FritNode *ids;
  size_t count;
  check(fritGraphAdd(graph.get(), &op, &ids, &count));
  Nodes results;
  for (FritNode id : std::span(ids, count))
    results.emplace_back(graph, id);
  return results;
}

inline Node Node::apply(const char *name, Operands others,
                        const Options &options, Place place) const {
  others.insert(others.begin(), *this);
  return builder::apply(name, others, options, place).at(0);
}

#define FRIT_OPERATOR(symbol, name)                                            \
  inline Node operator symbol(const Operand &a, const Operand &b) {            \
    return apply(name, {a, b}, {}, b.place)[0];                                \
  }
// clang-format off
FRIT_OPERATOR(+, "add") FRIT_OPERATOR(-, "sub") FRIT_OPERATOR(*, "mul")
FRIT_OPERATOR(/, "div") FRIT_OPERATOR(%, "rem") FRIT_OPERATOR(&, "and")
FRIT_OPERATOR(|, "or") FRIT_OPERATOR(^, "xor") FRIT_OPERATOR(<<, "shl")
FRIT_OPERATOR(>>, "shr") FRIT_OPERATOR(==, "eq") FRIT_OPERATOR(!=, "ne")
FRIT_OPERATOR(<, "lt") FRIT_OPERATOR(<=, "le") FRIT_OPERATOR(>, "gt")
FRIT_OPERATOR(>=, "ge")
#undef FRIT_OPERATOR

inline Node operator-(const Operand &x) {
  return apply("neg", {x}, {}, x.place)[0];
}
// clang-format on
inline Node operator~(const Operand &x) {
  return apply("not", {x}, {}, x.place)[0];
}

inline Node where(const Node &condition, Operand chosen, Operand otherwise,
                  Place place = {}) {
  return condition.apply("where", {chosen, otherwise}, {}, place);
}
inline Node concat(const Operands &parts, int64_t axis = 0, Place place = {}) {
  return apply("concat", parts, {{"axis", axis}}, place)[0];
}
inline Node stack(const Operands &parts, int64_t axis = 0, Place place = {}) {
  return apply("stack", parts, {{"axis", axis}}, place)[0];
}

/// Loops along `axis` of `inputs`. `step` takes their slices and then the
/// states, and gives slices of the outputs and then the next states. Returns
/// the outputs and then the final states.
inline Nodes scan(const Operands &inputs, const Operands &initial, int64_t axis,
                  const std::function<Operands(const Nodes &)> &step,
                  bool reverse = false, Place place = {}) {
  Nodes arguments =
      apply("scan", inputs,
            {{"init", initial}, {"axis", axis}, {"reverse", reverse}}, place);
  return apply("yield", step(arguments), {}, place, arguments[0].graph);
}

/// Records a function. Its inputs are its arguments, in their order.
class Graph {
public:
  Graph() {
    FritGraph *created;
    check(fritGraphCreate(&created));
    graph.reset(created, fritGraphRelease);
  }

  /// Any op, with all its results.
  Nodes apply(const char *name, const Operands &operands,
              const Options &options = {}, Place p = {}) {
    return builder::apply(name, operands, options, p, graph);
  }

  Node input(const char *name, const char *dtype, Operands shape,
             Place p = {}) {
    return apply("input", {},
                 {{"name", name}, {"dtype", dtype}, {"shape", shape}}, p)[0];
  }
  Node scalar(const char *name, const char *dtype, Place p = {}) {
    return apply("input", {},
                 {{"name", name}, {"dtype", dtype}, {"scalar", true}}, p)[0];
  }
  Node constant(const Array &array, Place p = {}) {
    DLTensor tensor = array.describe();
    Operand operand = 0;
    operand.value.kind = FRIT_OPERAND_TENSOR;
    operand.value.tensor = &tensor;
    return apply("constant", {operand}, {}, p)[0];
  }
  Node full(Operands shape, Operand value, const char *dtype, Place p = {}) {
    return apply("full", {value}, {{"shape", shape}, {"dtype", dtype}}, p)[0];
  }
  Node iota(Operands shape, int64_t axis, const char *dtype = "i32",
            Place p = {}) {
    return apply("iota", {},
                 {{"shape", shape}, {"axis", axis}, {"dtype", dtype}}, p)[0];
  }

  /// The MLIR of the function that returns `results`.
  std::string print(const Nodes &results) const {
    std::vector<FritNode> ids;
    for (const Node &result : results)
      ids.push_back(result.id);
    FritArtifact *text;
    check(fritGraphPrint(graph.get(), ids.data(), ids.size(), &text));
    return take(text);
  }

  Function compile(const Nodes &results,
                   const std::string &target = "cpu") const {
    std::string text = print(results);
    FritCompileOptions options{};
    options.target = target.c_str();
    FritArtifact *module;
    check(fritCompile(text.data(), text.size(), &options, &module));
    return Function(take(module));
  }

private:
  static std::string take(FritArtifact *artifact) {
    std::shared_ptr<FritArtifact> owner(artifact, fritArtifactRelease);
    return {static_cast<const char *>(fritArtifactData(artifact)),
            fritArtifactSize(artifact)};
  }

  Handle graph;
};

} // namespace frit::builder

#endif // FRIT_API_INCLUDE_FRIT_HPP
