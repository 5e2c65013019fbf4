// Timed search, by coordinate descent in all kernels at once.
//
// In a round, each kernel changes one parameter of its best plan so far. So one
// compile serves them all, and each is timed on the data that it really meets.
// A device's speed drifts, so every time is a ratio to that of the reference,
// which runs in turn with the candidate. The least of many noisy ratios looks
// too good, so the winners are timed anew, and at last the whole call.

#include "api/tune/Search.h"

#include "api/tune/Testbed.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <set>

using namespace mlir;
using llvm::formatv;

namespace frit::tuning {
using runtime::Status;

constexpr int kMostRounds = 24;
/// A plan must take at most this part of the time of the one that it replaces.
constexpr double kWorthwhile = 0.97;
/// A kernel with less of the call's time is left alone.
constexpr double kLeastShare = 0.005;

namespace {
/// The search among the plans of one kernel.
struct Descent {
  /// Queues the plans that differ from the best in one of `tunables`, and have
  /// not been tried. Each parameter's likeliest value comes first.
  void queueNeighbours();

  std::string name;
  Tunables tunables;
  Plan best;
  /// The time with the best plan, over the reference's.
  double ratio = 1;
  std::deque<Plan> queue;
  std::set<Plan> tried;
};

class Search {
public:
  Search(Compiler &compiler, ModuleOp source,
         const CompileOptions &compileOptions, const SearchOptions &options)
      : compiler(compiler), source(source), compileOptions(compileOptions),
        options(options), log(*options.progress),
        given(compileOptions.plans.value_or(Plans())),
        testbed(options.device, options.call, options.run) {}

  Status run(Plans &found);

private:
  Status start();
  void readTunables(const Candidate &candidate, const std::string &key);
  Plans proposeRound();
  Status tryPlans(const Plans &changes, Candidate &candidate,
                  std::string &refusal);
  Status compare(const Candidate &candidate, int samples, bool eachKernel,
                 Timing &ratios);
  Status runRound(int number, const Plans &changes);
  Status confirm(Plans &winners);
  double getElapsed() const {
    return std::chrono::duration<double>(Clock::now() - began).count();
  }

  using Clock = std::chrono::steady_clock;
  Clock::time_point began = Clock::now();
  Compiler &compiler;
  ModuleOp source;
  const CompileOptions &compileOptions;
  const SearchOptions &options;
  raw_ostream &log;
  Plans given;
  Candidate reference;
  Testbed testbed;
  uint32_t repeats = 1;
  std::map<std::string, Descent> descents;
  /// Halves of rounds that were refused, which are tried again to find out why.
  std::vector<Plans> suspects;
};
} // namespace

void Descent::queueNeighbours() {
  queue.clear();
  for (size_t rank = 0, left = 1; left > 0; ++rank) {
    left = 0;
    for (const auto &[parameter, values] : tunables) {
      if (rank >= values.size())
        continue;
      ++left;
      Plan plan = best;
      plan.erase(parameter);
      if (rank > 0)
        plan[parameter] = values[rank];
      if (!tried.contains(plan))
        queue.push_back(plan);
    }
  }
}

static std::string describe(const Plan &plan) {
  return llvm::join(llvm::map_range(plan,
                                    [](const auto &pair) {
                                      return pair.first + "=" +
                                             std::to_string(pair.second);
                                    }),
                    " ");
}

/// One parameter's value may decide which others there are, and their values.
void Search::readTunables(const Candidate &candidate, const std::string &key) {
  Descent &descent = descents[key];
  descent.tunables = candidate.tunables.at(key);
  std::erase_if(descent.best, [&](const auto &choice) {
    return !offers(descent.tunables, choice.first, choice.second);
  });
  descent.tried.insert(descent.best);
  descent.queueNeighbours();
}

Status Search::start() {
  // A sample of the whole call lasts about this long.
  constexpr double kSample = 0.01;
  FRIT_TRY(
      reference.load(compiler, source, compileOptions, given, options.device));
  FRIT_TRY(testbed.start(reference));
  Timing timing;
  FRIT_TRY(testbed.time(reference, 1, /*eachKernel=*/false, timing));
  repeats = uint32_t(std::clamp(kSample / timing.seconds, 1.0, 200.0));
  FRIT_TRY(testbed.time(reference, repeats, /*eachKernel=*/true, timing));

  const FritFunctionInfo &function = testbed.getFunction(reference);
  for (const FritKernelInfo &info :
       ArrayRef(function.kernels, function.numKernels)) {
    const std::string &key = reference.keys.at(info.name);
    if (key.empty() || descents.contains(key) ||
        timing.byKey[key] <= kLeastShare * timing.seconds)
      continue;
    descents[key].name = formatv("{0} ({1})", info.name,
                                 StringRef(info.schedule).split('\n').first);
    if (auto plan = given.find(key); plan != given.end())
      descents[key].best = plan->second;
    readTunables(reference, key);
  }
  log << formatv("tuning @{0}: {1} of {2} kernels, on {3}\n", function.name,
                 descents.size(), function.numKernels,
                 fritDeviceInfo(options.device)->name);
  return {};
}

Plans Search::proposeRound() {
  Plans changes;
  if (!suspects.empty()) {
    changes = std::move(suspects.back());
    suspects.pop_back();
    return changes;
  }
  for (auto &[key, descent] : descents)
    if (!descent.queue.empty()) {
      descent.tried.insert(changes[key] = descent.queue.front());
      descent.queue.pop_front();
    }
  return changes;
}

/// Sets `refusal` to why the plans cannot serve, if they cannot.
Status Search::tryPlans(const Plans &changes, Candidate &candidate,
                        std::string &refusal) {
  if (options.run.interrupted && options.run.interrupted(options.run.context))
    return {FRIT_INTERRUPTED, "the search was interrupted"};
  Plans plans = changes;
  plans.insert(given.begin(), given.end());
  Status status =
      candidate.load(compiler, source, compileOptions, plans, options.device);
  if (status.ok())
    status = testbed.check(candidate, refusal);
  if (status.code == FRIT_INTERRUPTED)
    return status;
  if (!status.ok())
    refusal = StringRef(status.message).split('\n').first;
  else if (!refusal.empty())
    refusal = "'" + refusal + "' differs from the default's";
  return {};
}

/// Gives the medians of the candidate's times over the reference's.
Status Search::compare(const Candidate &candidate, int samples, bool eachKernel,
                       Timing &ratios) {
  std::map<std::string, std::vector<double>> byKey;
  std::vector<double> whole;
  for (int sample : llvm::seq(samples)) {
    std::array<Timing, 2> pair;
    for (int turn : {sample % 2, 1 - sample % 2})
      FRIT_TRY(testbed.time(turn ? candidate : reference, repeats, eachKernel,
                            pair[turn]));
    whole.push_back(pair[1].seconds / pair[0].seconds);
    for (const auto &[key, seconds] : pair[1].byKey)
      if (pair[0].byKey.contains(key))
        byKey[key].push_back(seconds / pair[0].byKey[key]);
  }
  auto getMedian = [](std::vector<double> &values) {
    llvm::sort(values);
    return values[values.size() / 2];
  };
  ratios.seconds = getMedian(whole);
  for (auto &[key, values] : byKey)
    ratios.byKey[key] = getMedian(values);
  return {};
}

Status Search::runRound(int number, const Plans &changes) {
  Candidate candidate;
  std::string refusal;
  FRIT_TRY(tryPlans(changes, candidate, refusal));
  if (!refusal.empty()) {
    auto middle = std::next(changes.begin(), std::ssize(changes) / 2);
    if (changes.size() > 1)
      suspects.insert(suspects.end(), {Plans(changes.begin(), middle),
                                       Plans(middle, changes.end())});
    std::string culprit = changes.size() > 1
                              ? formatv("{0} plans", changes.size()).str()
                              : descents[middle->first].name + " with " +
                                    describe(middle->second);
    log << formatv("  round {0}: refused {1}: {2}\n", number, culprit, refusal);
    return {};
  }

  Timing ratios;
  FRIT_TRY(compare(candidate, /*samples=*/3, /*eachKernel=*/true, ratios));
  int better = 0;
  for (const auto &[key, plan] : changes) {
    Descent &descent = descents[key];
    auto ratio = ratios.byKey.find(key);
    if (ratio == ratios.byKey.end() ||
        ratio->second > kWorthwhile * descent.ratio)
      continue;
    descent.best = plan;
    descent.ratio = ratio->second;
    readTunables(candidate, key);
    ++better;
  }
  log << formatv("  round {0}: {1} tried, {2} better, {3:f0} s\n", number,
                 changes.size(), better, getElapsed());
  return {};
}

/// Keeps those of `winners` that win again, if the whole call gains by them.
Status Search::confirm(Plans &winners) {
  for (bool eachKernel : {true, false}) {
    if (winners.empty())
      break;
    Candidate candidate;
    std::string refusal;
    FRIT_TRY(tryPlans(winners, candidate, refusal));
    if (!refusal.empty()) {
      log << "  refused the best plans together: " << refusal << "\n";
      winners.clear();
      break;
    }
    Timing ratios;
    FRIT_TRY(compare(candidate, eachKernel ? 5 : 21, eachKernel, ratios));
    std::erase_if(winners, [&](const auto &winner) {
      if (!eachKernel)
        return ratios.seconds >= 1;
      return (descents[winner.first].ratio = ratios.byKey[winner.first]) >
             kWorthwhile;
    });
    if (eachKernel || winners.empty())
      continue;
    for (const auto &[key, plan] : winners)
      log << formatv("  {0}: {1}: {2:f2} of the time\n", descents[key].name,
                     describe(plan), descents[key].ratio);
    log << formatv("tuned in {0:f0} s: the call takes {1:f2} of the time\n",
                   getElapsed(), ratios.seconds);
    return {};
  }
  log << formatv("tuned in {0:f0} s: no plan is quicker\n", getElapsed());
  return {};
}

Status Search::run(Plans &found) {
  // Confirming costs about as much as this many rounds.
  constexpr double kLastRounds = 3;
  FRIT_TRY(start());
  double longest = getElapsed();
  for (int round = 1; round <= kMostRounds; ++round) {
    double before = getElapsed();
    Plans changes = proposeRound();
    if (changes.empty() ||
        (round > 1 && before + (1 + kLastRounds) * longest > options.seconds))
      break;
    FRIT_TRY(runRound(round, changes));
    longest = std::max(longest, getElapsed() - before);
  }
  for (const auto &[key, descent] : descents)
    if (descent.ratio < 1)
      found[key] = descent.best;
  FRIT_TRY(confirm(found));
  found.merge(given);
  return {};
}

Status search(Compiler &compiler, ModuleOp source,
              CompileOptions &compileOptions, const SearchOptions &options) {
  int isCaptured = 0;
  FRIT_TRY(toStatus(
      fritStreamIsCaptured(options.device, options.call.stream, &isCaptured)));
  if (isCaptured)
    return {FRIT_INVALID_ARGUMENT, "cannot tune while the stream is captured "
                                   "in a graph: call the function once before"};
  Plans found;
  FRIT_TRY(Search(compiler, source, compileOptions, options).run(found));
  compileOptions.plans = std::move(found);
  return {};
}

} // namespace frit::tuning
