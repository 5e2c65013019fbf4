// Finds a function's arguments: in files, on the command line, or by seeding.

#ifndef FRIT_TOOLS_RUN_INPUTS_H
#define FRIT_TOOLS_RUN_INPUTS_H

#include "tools/frit-run/Function.h"
#include "tools/support/Safetensors.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

namespace frit::tools {

struct InputFlags {
  llvm::cl::list<std::string> inputs{
      "input", llvm::cl::value_desc("[name=]source"),
      llvm::cl::desc(
          "An argument: a number, x.npy or w.safetensors[:key]. With no name, "
          "a\n"
          ".safetensors file binds by name, and anything else goes in order")};
  llvm::cl::opt<uint64_t> seed{
      "seed", llvm::cl::value_desc("n"),
      llvm::cl::desc("Seeds the arguments that are not given (default: 0)")};
  llvm::cl::opt<unsigned> size{
      "size", llvm::cl::init(7), llvm::cl::value_desc("n"),
      llvm::cl::desc(
          "Each run-time extent and index of a seeded argument (default: 7)")};
  llvm::cl::list<std::string> shapes{
      "shape", llvm::cl::value_desc("name=3x5"),
      llvm::cl::desc("The shape of a seeded argument")};
  llvm::cl::list<std::string> ranges{
      "range", llvm::cl::value_desc("name=low:high"),
      llvm::cl::desc("Draws a seeded argument uniformly from a range")};
};

class Inputs {
public:
  /// Opens the files, and checks that each flag serves one of `functions`.
  static llvm::Expected<Inputs> open(const InputFlags &flags,
                                     llvm::ArrayRef<Function> functions);

  /// One array for each argument; a scalar has rank 0.
  llvm::Expected<std::vector<Array>>
  getArguments(const Function &function) const;

private:
  /// One `--input`.
  struct Input {
    /// Of the argument, if it was given.
    std::string name;
    /// A number, or the path of `file`.
    std::string text;
    std::shared_ptr<llvm::MemoryBuffer> file;
    std::optional<Safetensors> tensors;
    /// Of the tensor in `tensors`, if it was given.
    std::string key;

    llvm::Error open();
    bool bindsByName() const { return tensors && name.empty() && key.empty(); }
    std::optional<std::string> findKey(const Function &function,
                                       const Port &port) const;
    llvm::Expected<Array> read(const Function &function,
                               const Port &port) const;
  };

  llvm::Error add(llvm::StringRef flag, llvm::ArrayRef<Function> functions);
  /// The input of each argument; null for one to be seeded.
  llvm::Expected<std::vector<const Input *>>
  bind(const Function &function) const;
  llvm::Expected<Shape> chooseShape(const Function &function,
                                    size_t position) const;
  llvm::Expected<Array> makeUp(const Function &function, size_t position,
                               llvm::ArrayRef<Shape> chosen) const;

  std::vector<Input> inputs;
  llvm::StringMap<std::string> shapes, ranges;
  uint64_t seed = 0;
  int64_t size = 0;
};

} // namespace frit::tools

#endif // FRIT_TOOLS_RUN_INPUTS_H
