// frit-run: runs a program's functions on a device or in the interpreter, and
// checks, times or saves their results.

#include "tools/frit-run/Call.h"
#include "tools/frit-run/Check.h"
#include "tools/frit-run/Inputs.h"
#include "tools/frit-run/Outputs.h"
#include "tools/frit-run/Profile.h"
#include "tools/frit-run/Program.h"
#include "tools/interpreter/Interpreter.h"
#include "tools/support/Error.h"
#include "tools/support/Report.h"
#include "tools/support/Tool.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;

namespace frit::tools {
using interpreter::Outcome;

namespace {

struct Flags : ProgramFlags, InputFlags {
  cl::list<std::string> outputs{
      "output", cl::value_desc("[name=]file"),
      cl::desc("Write a result to a .npy file, or all to a .safetensors file")};
  cl::list<std::string> saveInputs{
      "save-inputs", cl::value_desc("[name=]file"),
      cl::desc("Write the arguments, seeded ones too, in the same way")};
  cl::opt<bool> report{
      "report",
      cl::desc(
          "List each kernel: its ops, formula and bytes, and why it ends")};
  cl::opt<bool> bench{
      "bench", cl::desc("Print the median time of a call, and its bandwidth")};
  cl::opt<std::string> profile{
      "profile", cl::ValueOptional, cl::value_desc("trace.json"),
      cl::desc("Print each kernel's time beside its floor; with a file, write "
               "a trace for Perfetto too")};
  cl::opt<std::string> tune{
      "tune", cl::ValueOptional, cl::value_desc("plans.json"),
      cl::desc("First time other plans of each kernel, and run with the best; "
               "with a file, write them for --plans")};
  cl::opt<bool> f64{
      "f64",
      cl::desc("Make the interpreter compute in f64, and round only results")};
  cl::opt<bool> listDevices{"list-devices",
                            cl::desc("List the devices of every target")};

  bool profiles() const { return profile.getNumOccurrences() > 0; }
  bool tunes() const { return tune.getNumOccurrences() > 0; }
  bool times() const { return bench || profiles() || tunes(); }
  /// Whether it is to say something of the compiled code.
  bool inspects() const { return checks() || times() || report; }
};

/// Runs one function after another.
class Runner {
public:
  Runner(const Flags &flags, Program &program, Profile &profile)
      : flags(flags), program(program), profile(profile) {}

  Expected<std::vector<Array>> run(const Function &function,
                                   ArrayRef<Array> arguments) {
    if (flags.tunes())
      if (Error error = tune(function, arguments))
        return error;
    return flags.interprets() ? interpret(function, arguments)
                              : launch(function, arguments);
  }

private:
  Error tune(const Function &function, ArrayRef<Array> arguments);
  Expected<std::vector<Array>> interpret(const Function &function,
                                         ArrayRef<Array> arguments);
  Expected<std::vector<Array>> launch(const Function &function,
                                      ArrayRef<Array> arguments);

  const Flags &flags;
  Program &program;
  Profile &profile;
};

} // namespace

static size_t countBytes(ArrayRef<Array> arrays) {
  return sum_of(
      map_range(arrays, [](const Array &array) { return array.bytes.size(); }));
}

Expected<std::vector<Array>> Runner::interpret(const Function &function,
                                               ArrayRef<Array> arguments) {
  auto evaluation = interpreter::evaluate(function.source, toTensors(arguments),
                                          {.inF64 = flags.f64});
  if (failed(evaluation) || evaluation->outcome == Outcome::Failed)
    return program.source->takeError();
  std::vector<Array> results;
  for (auto [port, tensor] : zip_equal(function.results, evaluation->results))
    results.emplace_back(port.type, tensor);
  return results;
}

Error Runner::tune(const Function &function, ArrayRef<Array> arguments) {
  Call call(program.instance.get(), program.device,
            program.module->getFunctions()[function.index], function,
            /*wellAligned=*/true);
  if (Error error = call.prepare(arguments))
    return error;
  return program.tune(call.get());
}

Expected<std::vector<Array>> Runner::launch(const Function &function,
                                            ArrayRef<Array> arguments) {
  const FritFunctionInfo &info = program.module->getFunctions()[function.index];
  Call call(program.instance.get(), program.device, info, function,
            /*wellAligned=*/flags.times());
  std::string fault;
  std::vector<Array> results;
  if (Error error = call.prepare(arguments))
    return error;
  if (flags.checks())
    if (Error error = call.checkBounds())
      return error;
  if (Error error = call.run(flags.checks() ? &fault : nullptr))
    return error;
  if (Error error = call.getResults().moveInto(results))
    return error;
  if (flags.checks()) {
    if (Error error = call.checkUnchanged(arguments))
      return error;
    if (Error error =
            checkResults(program, function, arguments, results, fault))
      return error;
  }

  Call::Timing timing;
  if (flags.times())
    if (Error error =
            call.time(flags.report || flags.profiles()).moveInto(timing))
      return error;
  size_t bytes = countBytes(arguments) + countBytes(results);
  if (flags.bench)
    outs() << formatv("@{0}: {1}, {2:f1} GB/s on {3}\n", function.name,
                      formatTime(timing.seconds),
                      timing.seconds > 0 ? double(bytes) / timing.seconds / 1e9
                                         : 0,
                      fritDeviceInfo(program.device)->name);
  if (flags.profiles())
    profile.add(info, timing, bytes);
  if (flags.report)
    printReport(outs(), info, timing.kernelSeconds);
  return results;
}

/// Prints why a function failed; with --check, on its line of the output too.
static void printFailure(const Flags &flags, const Function &function,
                         Error error) {
  bool isMismatch = error.isA<Mismatch>();
  std::string text = toStringWithoutConsuming(error);
  // The runtime's messages start with the function's name.
  StringRef message = text;
  message.consume_front(function.name + ": ");
  if (flags.checks())
    outs() << formatv("@{0}: {1} {2}\n", function.name,
                      isMismatch ? "MISMATCH" : "ERROR",
                      message.split('\n').first);
  if (error.isA<Diagnostics>() || message.starts_with("@" + function.name)) {
    printError(std::move(error));
    return;
  }
  consumeError(std::move(error));
  if (!isMismatch)
    printError(at("@" + function.name, createStringError(message)));
}

/// Runs every function, also after one has failed. Writes files if none has.
static Error runAll(const Flags &flags, Program &program, const Inputs &inputs,
                    Outputs &saved, Outputs &outputs) {
  bool printsResults = !flags.inspects() && flags.outputs.empty();
  Profile profile;
  if (flags.profiles())
    if (Error error = profile.start(program.device))
      return error;
  Runner runner(flags, program, profile);
  size_t failures = 0;
  for (const Function &function : program.functions) {
    Expected<std::vector<Array>> arguments = inputs.getArguments(function);
    Expected<std::vector<Array>> results =
        arguments ? runner.run(function, *arguments) : arguments.takeError();
    if (!results) {
      printFailure(flags, function, results.takeError());
      ++failures;
      continue;
    }
    saved.record(function, *arguments);
    outputs.record(function, *results);
    if (printsResults)
      printResults(function, *results);
    outs().flush();
  }
  if (failures > 0)
    return makeError("{0} of {1} function{2} failed", failures,
                     program.functions.size(),
                     program.functions.size() == 1 ? "" : "s");

  std::vector<OutputFile> files;
  for (const Outputs *each : {&saved, &outputs})
    if (Error error = each->encode(files))
      return error;
  if (!flags.profile.empty())
    files.push_back({flags.profile, profile.encodeTrace()});
  if (!flags.tune.empty())
    files.push_back(
        {flags.tune, printPlans(program.options.plans.value_or(Plans()))});
  // A search adds to the plans that it was given.
  bool renewsPlans = sys::fs::equivalent(flags.tune, flags.plans);
  return writeFiles(files, flags.file,
                    renewsPlans ? "" : StringRef(flags.plans));
}

static Error run(const Flags &flags) {
  if (flags.listDevices) {
    listDevices();
    return Error::success();
  }
  if (flags.file.empty())
    return makeError("expected a file to run; see --help");
  if (flags.interprets() && flags.inspects())
    return makeError("--check, --bench, --profile, --tune and --report need a "
                     "target other than the interpreter");
  if (flags.simulate && flags.interprets())
    return makeError("--simulate needs the target cuda, found interpreter");
  if (flags.simulate && flags.times())
    return makeError(
        "--bench, --profile and --tune need a device, not --simulate");
  if (!flags.emulator.empty() &&
      (flags.interprets() || flags.simulate || flags.times()))
    return makeError("--emulator cannot go with the interpreter, --simulate, "
                     "--bench, --profile or --tune");
  if (flags.f64 && !flags.interprets())
    return makeError("--f64 needs --target=interpreter");

  if (!flags.tune.empty())
    if (Error error = checkWritable(flags.tune, flags.file))
      return error;

  Program program;
  Inputs inputs;
  Outputs saved, outputs;
  if (Error error = program.open(flags))
    return error;
  if (flags.tunes() && program.module)
    return makeError(
        "{0} is compiled or fused already: --tune needs its source",
        flags.file);
  ArrayRef<Function> functions = program.functions;
  if (Error error = Inputs::open(flags, functions).moveInto(inputs))
    return error;
  if (Error error =
          Outputs::plan(flags.saveInputs, functions, &Function::arguments)
              .moveInto(saved))
    return error;
  if (Error error = Outputs::plan(flags.outputs, functions, &Function::results)
                        .moveInto(outputs))
    return error;
  if (!flags.interprets())
    if (Error error = program.load(flags))
      return error;
  return runAll(flags, program, inputs, saved, outputs);
}

} // namespace frit::tools

extern "C" FRIT_API int fritRunMain(int argc, char **argv) {
  frit::tools::Tool tool("frit-run");
  frit::tools::Flags flags;
  return tool.run(argc, argv, "Runs, checks and times a tensor program\n",
                  [&] { return frit::tools::run(flags); });
}
