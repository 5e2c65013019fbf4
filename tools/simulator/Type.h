// The types of PTX, and the values that their bits stand for.

#ifndef FRIT_TOOLS_SIMULATOR_TYPE_H
#define FRIT_TOOLS_SIMULATOR_TYPE_H

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Endian.h"

#include <bit>
#include <cmath>
#include <optional>

namespace frit::simulator {

/// What one thread has in one register. An instruction reads only the low bits
/// that its type covers, so the others may hold anything.
using Word = uint64_t;

/// Holds every value of every integer type, signed or not.
using Integer = __int128;

/// The 1, 2, 4 or 8 bytes at `data`.
inline Word readWord(const uint8_t *data, unsigned bytes) {
  using namespace llvm::support::endian;
  if (bytes >= 4)
    return bytes == 4 ? read32le(data) : read64le(data);
  return bytes == 2 ? read16le(data) : *data;
}

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float };
  static constexpr auto kNearest = llvm::RoundingMode::NearestTiesToEven;

  /// The type that a modifier such as "bf16x2" names.
  static std::optional<Type> find(llvm::StringRef name);

  bool isFloat() const { return kind == Float; }
  unsigned getBytes() const { return bits * count / 8; }
  Word getMask() const { return ~Word(0) >> (64 - bits); }
  Word getSignBit() const { return Word(1) << (bits - 1); }

  /// The low bits of `word`, extended by their sign or by zeros.
  Integer toInteger(Word word) const {
    if (kind == Signed)
      return llvm::SignExtend64(word, bits);
    return word & getMask();
  }
  Integer clamp(Integer value) const;

  double toReal(Word word) const {
    if (bits == 64)
      return std::bit_cast<double>(word);
    if (bits == 32)
      return std::bit_cast<float>(uint32_t(word >> padding << padding));
    return values[word & getMask()];
  }
  /// Rounds once. Every NaN but f64's becomes the canonical one.
  Word fromReal(double value, llvm::RoundingMode mode = kNearest) const {
    if (bits == 64)
      return std::bit_cast<Word>(value);
    if (std::isnan(value))
      return getMask() >> 1;
    if (bits == 32 && padding == 0 && mode == kNearest)
      return std::bit_cast<uint32_t>(float(value));
    return round(value, mode);
  }
  Word fromInteger(Integer value, llvm::RoundingMode mode) const;
  /// `word`, or a zero of its sign if it is subnormal.
  Word flush(Word word) const;

  llvm::StringRef name;
  Kind kind = Bits;
  /// Of one element.
  unsigned bits = 32;
  /// The elements that a register holds, the first in its low bits.
  unsigned count = 1;
  const llvm::fltSemantics *format = nullptr;
  /// The low bits that the format leaves unused.
  unsigned padding = 0;
  /// For a float of at most 16 bits, the value of each encoding.
  const float *values = nullptr;

private:
  Word round(double value, llvm::RoundingMode mode) const;
};

} // namespace frit::simulator

#endif // FRIT_TOOLS_SIMULATOR_TYPE_H
