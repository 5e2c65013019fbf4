// Report what kernels found wrong with their data.
//
// A kernel that meets a fault writes its code to the call's status word. A call
// that waits reads that word itself. For one that does not, there are two ways:
//
//   - The word lies in host memory, and a FaultLog reads it at the next wait.
//   - The word starts an AssertionTable, and the device fails an assertion if
//     it is set. That reaches callers who wait through another library.

#ifndef FRIT_RUNTIME_FAULTS_H
#define FRIT_RUNTIME_FAULTS_H

#include "runtime/Memory.h"
#include "runtime/Module.fbs.h"

#include <functional>
#include <map>
#include <mutex>

namespace frit::runtime {

constexpr uint32_t kNoFault = 0;

struct StatusWord {
  uint32_t code = kNoFault;
  /// Non-zero if the word starts an AssertionTable: the bytes of each row.
  uint32_t rowBytes = 0;
};

/// The failure that a status word of `code` stands for.
Status explainFault(const format::FunctionT &function, uint32_t code);

/// What the device needs to fail an assertion: rows of equal length that hold a
/// header, the function's name, and the message of each fault.
struct AssertionTable {
  struct Header {
    StatusWord word;
    uint32_t numFaults;
    /// Set by the thread that asserts.
    uint32_t claimed;
    /// The address of a word in host memory, which that thread copies the code
    /// to.
    uint64_t copy;
  };

  Status upload(const Heap &heap, const format::FunctionT &function,
                Buffer copy);

  Memory rows;
};

/// The status words in host memory of one device: one for each function of each
/// instance on each stream, so a warm call finds its word again.
class FaultLog {
  struct Word {
    StatusWord *memory = nullptr;
    /// The calls that are being issued, and `clock` when the last one had been.
    unsigned issuing = 0;
    uint64_t issued = 0;
    /// Whether a wait has covered all its calls.
    bool settled = false;
  };

public:
  /// In place of a stream's id: any wait on the device reads the word, and it
  /// stays where it is until its owner is forgotten.
  static constexpr uint64_t kAnyStream = UINT64_MAX;

  /// Borrows a word while a call is being issued.
  class Lease {
  public:
    Lease() = default;
    Lease(const Lease &) = delete;
    ~Lease();

    /// `function` must stay valid until `owner` is forgotten.
    Status acquire(FaultLog &from, uint64_t stream, const void *owner,
                   const format::FunctionT &function);
    Buffer get() const { return {word->memory, 0}; }

  private:
    FaultLog *log = nullptr;
    Word *word = nullptr;
  };

  explicit FaultLog(Streams &streams) : streams(streams) {}

  /// Calls `wait`, which waits for `stream`. Then clears all faults of that
  /// stream, and gives the earliest, or else the status of `wait`.
  Status await(void *stream, const std::function<Status()> &wait);

  /// Whether a wait for the stream with this id might report a fault.
  bool isPending(uint64_t stream);

  /// Takes back the words of `owner`, whose work has ended. A fault in one of
  /// them is still reported.
  void forget(const void *owner);

private:
  struct Key {
    uint64_t stream;
    const void *owner = nullptr;
    const format::FunctionT *function = nullptr;

    auto operator<=>(const Key &) const = default;
  };
  using Words = std::map<Key, Word>;

  Status takeSpare(StatusWord *&word);
  Words::iterator remove(Words::iterator entry);
  Status drain(uint64_t stream, uint64_t covered);

  Streams &streams;
  std::mutex mutex;
  Words words;
  std::vector<StatusWord *> spares;
  /// The first fault on each stream among the words that were taken back.
  std::map<uint64_t, Status> orphans;
  /// Counts the calls that have been issued.
  uint64_t clock = 0;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_FAULTS_H
