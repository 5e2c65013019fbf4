// frit-compile: turns MLIR into a .frit module, or shows a step on the way.

#include "tools/frit-compile/Reports.h"
#include "tools/support/Error.h"
#include "tools/support/Files.h"
#include "tools/support/Module.h"
#include "tools/support/Report.h"
#include "tools/support/Source.h"
#include "tools/support/Tool.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace frit;
using namespace frit::tools;

namespace {
enum class Report : uint8_t { None, Text, Json, Dot };

struct Flags : CompileFlags {
  cl::opt<Report> report{
      "report", cl::ValueOptional, cl::init(Report::None),
      cl::desc("List each kernel: its ops, formula and bytes, and why it ends"),
      cl::values(clEnumValN(Report::Text, "", "as text"),
                 clEnumValN(Report::Json, "json", "as JSON"),
                 clEnumValN(Report::Dot, "dot", "as a Graphviz graph"))};
  cl::opt<std::string> file{cl::Positional,
                            cl::desc("<file.mlir, or - for standard input>")};
  cl::opt<std::string> output{
      "o", cl::value_desc("file"),
      cl::desc("Where to write (default for text: standard output)")};
  cl::list<std::string> targets{
      "target", cl::value_desc("spec"),
      cl::desc(
          "cpu (the default), cuda or vulkan, as kind[:arch][,key=value...];\n"
          "repeat it for a module with several")};
  cl::opt<std::string> emit{
      "emit", cl::init("module"), cl::value_desc("what"),
      cl::desc(
          "module (the default), llvm, asm, ptx, spirv, mlir, or a stage such "
          "as\n"
          "unfuse, fuse-by-class, rangeify or schedule for the IR after it")};
};
} // namespace

static Error printReports(Report form, StringRef bytes, Source &source,
                          CompileOptions options) {
  if (form == Report::Dot) {
    options.pipelineOptions += " remarks=false stop-after=fuse-by-class";
    auto fused = source.lower(options);
    if (!fused)
      return fused.takeError();
    printGraphvizReport(outs(), **fused);
    return Error::success();
  }
  Expected<tools::Module> module = tools::Module::load(bytes);
  if (!module)
    return module.takeError();
  if (form == Report::Json)
    printJsonReport(outs(), module->getInfo());
  else
    for (const FritFunctionInfo &function : module->getFunctions())
      printReport(outs(), function);
  return Error::success();
}

static Error compile(const Flags &flags) {
  if (flags.file.empty())
    return makeError("expected a file to compile; see --help");
  CompileOptions options;
  if (Error error =
          flags.getOptions(join(flags.targets, ";")).moveInto(options))
    return error;
  std::optional<Emit> emit = parseEmit(flags.emit);
  options.emit = emit.value_or(Emit::Mlir);
  if (!emit)
    options.pipelineOptions += " stop-after=" + flags.emit;

  std::string path = flags.output;
  bool reports = flags.report != Report::None;
  if (reports && StringRef(options.target).contains(';'))
    return makeError("--report goes with one target");
  if (reports && (emit != Emit::Module || path == "-"))
    return makeError("--report goes with neither --emit nor '-o -'");
  if (path.empty() && !reports) {
    if (emit == Emit::Module)
      return makeError(
          "expected -o FILE for the module, or --emit or --report");
    if (emit == Emit::Spirv && outs().is_displayed())
      return makeError(
          "SPIR-V is binary: expected -o FILE, or --emit=asm for its text");
    path = "-";
  }

  auto file = readFile(flags.file);
  if (!file)
    return file.takeError();
  Source source;
  if (Error error = source.parse(**file))
    return error;
  if (flags.targets.empty())
    options.target = source.getTarget().empty() ? "cpu" : source.getTarget();
  Expected<std::string> product = source.compile(options);
  if (!product)
    return product.takeError();
  if (reports)
    if (Error error = printReports(flags.report, *product, source, options))
      return error;
  if (path.empty())
    return Error::success();
  return writeFiles(OutputFile{path, std::move(*product)}, flags.file,
                    flags.plans);
}

extern "C" FRIT_API int fritCompileMain(int argc, char **argv) {
  Tool tool("frit-compile");
  Flags flags;
  return tool.run(argc, argv, "Compiles a tensor program to a .frit module\n",
                  [&] { return compile(flags); });
}
