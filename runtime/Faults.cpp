// Report what kernels found wrong with their data.
//
// Kernels may write a word while the host reads it, so the host's side is
// atomic.

#include "runtime/Faults.h"

#include <algorithm>
#include <atomic>

using namespace frit;
using namespace frit::runtime;

/// Words are allocated this many at a time. Beyond this many in use, a wait
/// takes back those of its stream, which may be about to end.
constexpr size_t kWordsPerPage = 1024;

Status runtime::explainFault(const format::FunctionT &function, uint32_t code) {
  if (code == kNoFault)
    return {};
  if (code > function.faults.size())
    return error(FRIT_INVALID_MODULE, function.name,
                 ": a kernel reported the unknown fault ", code);
  bool isCheck = std::ranges::count(function.checked_faults, code - 1) > 0;
  return error(isCheck ? FRIT_CHECK_FAILED : FRIT_INDEX_OUT_OF_RANGE,
               function.name, ": ", function.faults[code - 1]);
}

Status GuardTable::upload(const Heap &heap, const format::FunctionT &function) {
  std::vector<std::string_view> texts = {"", function.name};
  texts.insert(texts.end(), function.faults.begin(), function.faults.end());
  numFaults = function.faults.size();
  rowBytes = sizeof(kNoFault);
  for (std::string_view text : texts)
    rowBytes = std::max<uint64_t>(rowBytes, text.size() + 1);

  std::string table;
  for (std::string_view text : texts)
    table.append(text).append(rowBytes - text.size(), '\0');
  return rows.upload(heap, table.data(), table.size());
}

std::array<Argument, 4> GuardTable::getArguments(Buffer copy) const {
  return {{{Access::Read, 0, rows.at(0), rows.getSize()},
           {Access::Scalar, rowBytes, {}},
           {Access::Scalar, numFaults, {}},
           {Access::Write, 0, copy, sizeof(kNoFault)}}};
}

/// Reads a word, and clears it.
static Status takeFault(const format::FunctionT &function, uint32_t *word) {
  std::atomic_ref code(*word);
  return code == kNoFault ? Status()
                          : explainFault(function, code.exchange(kNoFault));
}

Status FaultLog::takeSpare(uint32_t *&code) {
  if (spares.empty()) {
    void *page;
    FRIT_TRY(streams.allocateMapped(kWordsPerPage * sizeof(uint32_t), page));
    for (uint32_t &each :
         std::span(static_cast<uint32_t *>(page), kWordsPerPage))
      spares.push_back(&each);
  }
  code = spares.back();
  spares.pop_back();
  *code = kNoFault;
  return {};
}

FaultLog::Words::iterator FaultLog::remove(Words::iterator entry) {
  spares.push_back(entry->second.code);
  return words.erase(entry);
}

Status FaultLog::Lease::acquire(FaultLog &from, uint64_t stream,
                                const void *owner,
                                const format::FunctionT &function) {
  std::scoped_lock lock(from.mutex);
  Key key{stream, owner, &function};
  auto entry = from.words.find(key);
  if (entry == from.words.end()) {
    Word added;
    FRIT_TRY(from.takeSpare(added.code));
    entry = from.words.emplace(key, added).first;
  }
  log = &from;
  word = &entry->second;
  word->settled = false;
  ++word->issuing;
  return {};
}

FaultLog::Lease::~Lease() {
  if (!word)
    return;
  std::scoped_lock lock(log->mutex);
  --word->issuing;
  word->issued = ++log->clock;
}

/// The calls up to number `covered` have ended.
Status FaultLog::drain(uint64_t stream, uint64_t covered) {
  Status first;
  uint64_t earliest = UINT64_MAX;
  auto entry = words.lower_bound({stream});
  while (entry != words.end() && entry->first.stream == stream) {
    auto &[key, word] = *entry;
    Status fault = takeFault(*key.function, word.code);
    if (!fault.ok() && word.issued < earliest) {
      first = std::move(fault);
      earliest = word.issued;
    }
    word.settled |= word.issuing == 0 && word.issued <= covered;
    bool isSurplus = word.settled && words.size() > kWordsPerPage;
    entry = isSurplus ? remove(entry) : std::next(entry);
  }
  if (auto orphan = orphans.extract(stream))
    return std::move(orphan.mapped());
  return first;
}

Status FaultLog::await(void *stream, const std::function<Status()> &wait) {
  Queue queue;
  bool isKnown = streams.identify(stream, queue).ok() && !queue.capture;
  std::unique_lock lock(mutex);
  uint64_t before = clock;
  lock.unlock();
  Status waited = wait();

  lock.lock();
  Status own = isKnown && waited.ok() ? drain(queue.id, before) : Status();
  // A graph may be launched again, so no wait covers all its calls.
  Status shared = drain(kAnyStream, /*covered=*/0);
  return !own.ok() ? own : !shared.ok() ? shared : waited;
}

bool FaultLog::isPending(uint64_t stream) {
  std::scoped_lock lock(mutex);
  for (auto entry = words.lower_bound({stream});
       entry != words.end() && entry->first.stream == stream; ++entry)
    if (!entry->second.settled)
      return true;
  return orphans.contains(stream);
}

void FaultLog::forget(const void *owner) {
  std::scoped_lock lock(mutex);
  for (auto entry = words.begin(); entry != words.end();) {
    auto &[key, word] = *entry;
    if (key.owner != owner) {
      ++entry;
      continue;
    }
    if (Status fault = takeFault(*key.function, word.code); !fault.ok())
      orphans.try_emplace(key.stream, std::move(fault));
    entry = remove(entry);
  }
}
