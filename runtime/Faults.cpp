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

Status AssertionTable::upload(const Heap &heap,
                              const format::FunctionT &function, Buffer copy) {
  std::vector<std::string_view> texts = {function.name};
  texts.insert(texts.end(), function.faults.begin(), function.faults.end());
  uint32_t rowBytes = sizeof(Header);
  for (std::string_view text : texts)
    rowBytes = std::max<uint32_t>(rowBytes, text.size() + 1);

  Header header{{kNoFault, rowBytes},
                uint32_t(function.faults.size()),
                /*claimed=*/0,
                copy.getAddress()};
  texts.emplace(texts.begin(), reinterpret_cast<char *>(&header),
                sizeof(header));
  std::string table;
  for (std::string_view text : texts)
    table.append(text).append(rowBytes - text.size(), '\0');
  return rows.upload(heap, table.data(), table.size());
}

/// Reads a word, and clears it.
static Status takeFault(const format::FunctionT &function, StatusWord *word) {
  std::atomic_ref code(word->code);
  return code == kNoFault ? Status()
                          : explainFault(function, code.exchange(kNoFault));
}

Status FaultLog::takeSpare(StatusWord *&word) {
  if (spares.empty()) {
    void *page;
    FRIT_TRY(streams.allocateMapped(kWordsPerPage * sizeof(StatusWord), page));
    for (size_t i = 0; i < kWordsPerPage; ++i)
      spares.push_back(static_cast<StatusWord *>(page) + i);
  }
  word = spares.back();
  spares.pop_back();
  *word = {};
  return {};
}

FaultLog::Words::iterator FaultLog::remove(Words::iterator entry) {
  spares.push_back(entry->second.memory);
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
    FRIT_TRY(from.takeSpare(added.memory));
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
    Status fault = takeFault(*key.function, word.memory);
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
    if (Status fault = takeFault(*key.function, word.memory); !fault.ok())
      orphans.try_emplace(key.stream, std::move(fault));
    entry = remove(entry);
  }
}
