// Decides which tensors go to which files, and prints results.

#include "tools/frit-run/Outputs.h"
#include "tools/support/Error.h"
#include "tools/support/Npy.h"
#include "tools/support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace frit::tools {

static bool isNpyPath(StringRef path) {
  return path.ends_with_insensitive(".npy");
}

Expected<Outputs> Outputs::plan(ArrayRef<std::string> flags,
                                ArrayRef<Function> functions,
                                std::vector<Port> Function::*ports) {
  Outputs outputs;
  outputs.ports = ports;
  outputs.several = functions.size() > 1;
  ArrayRef<Port> own = functions[0].*ports;
  size_t next = 0;
  for (StringRef flag : flags) {
    auto [name, path] = splitBinding(flag, functions, ports);
    if (name.empty() && path.contains('=') &&
        !path.split('=').first.contains('/'))
      return makeError("{0}: expected one of @{1}'s names before '=': {2}",
                       flag, functions[0].name, listNames(own));
    if (isNpyPath(path)) {
      if (outputs.several)
        return makeError(
            "{0}: a .npy file holds one tensor, and several functions run; "
            "use --function or .safetensors",
            path);
      if (name.empty() && next == own.size())
        return makeError("{0}: @{1} has no tensor left for this file", path,
                         functions[0].name);
      if (name.empty())
        name = own[next++].name;
    } else if (!path.ends_with_insensitive(".safetensors")) {
      return makeError("expected a file whose name ends in .npy or "
                       ".safetensors, found '{0}'",
                       path);
    }
    outputs.planned.push_back({path.str(), name.str(), {}});
  }
  if (0 < next && next < own.size())
    return makeError(
        "expected a .npy file for each of {0}, found {1}; or write NAME=FILE",
        listNames(own), next);
  return outputs;
}

void Outputs::record(const Function &function, ArrayRef<Array> values) {
  for (File &file : planned)
    for (auto [port, value] : zip_equal(function.*ports, values))
      if (file.name.empty() || file.name == port.name)
        file.arrays[getKey(function, port, several)] = value;
}

Error Outputs::encode(std::vector<OutputFile> &files) const {
  for (const File &file : planned) {
    Expected<std::string> contents = isNpyPath(file.path)
                                         ? writeNpy(file.arrays.begin()->second)
                                         : writeSafetensors(file.arrays);
    if (!contents)
      return at(file.path, contents.takeError());
    files.push_back({file.path, std::move(*contents)});
  }
  return Error::success();
}

void printResults(const Function &function, ArrayRef<Array> results) {
  constexpr int64_t kMost = 32;
  for (auto [port, array] : zip_equal(function.results, results)) {
    outs() << formatv("@{0}: {1}: {2} = [", function.name, port.name,
                      formatType(array.type, array.shape));
    ListSeparator comma;
    for (int64_t i = 0; i < std::min(array.size(), kMost); ++i)
      outs() << comma << array.type.format(array.get(i));
    outs() << (array.size() > kMost ? ", ...]\n" : "]\n");
  }
}

} // namespace frit::tools
