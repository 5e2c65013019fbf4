// One instruction while it is decoded, and the tables of instructions.
//
// An instruction is a row of a table: its name, and a function that takes the
// modifiers and operands that it knows and returns what is to be done.
//
//   static Action select(Statement &statement) {
//     statement.takeType();
//     auto [d, a, b, p] = statement.takeRegisters<4>();
//     return [=](Warp &warp) { ... };
//   }
//
// Whatever the function leaves is an error, so no modifier is ever ignored by
// accident.

#ifndef FRIT_TOOLS_SIMULATOR_STATEMENT_H
#define FRIT_TOOLS_SIMULATOR_STATEMENT_H

#include "tools/simulator/Kernel.h"

namespace frit::simulator {

enum class Space : uint8_t { Generic, Global, Shared, Cluster, Parameter };

/// `[base+offset]`, or for a tensor `[base, {coordinates}]`.
struct Address {
  Register base = 0;
  int64_t offset = 0;
  Registers coordinates;
};

struct Operand {
  enum Kind : uint8_t { Scalar, Vector, Memory, Label };

  Kind kind = Scalar;
  Registers registers;
  /// A constant's value, an address's offset, or the index of a label's
  /// instruction.
  std::optional<int64_t> number;
};

/// After an error, its methods return values that are harmless but meaningless.
class Statement {
public:
  /// `opcode` is the name with its modifiers, as in "ld.global.b32".
  Statement(llvm::StringRef opcode, llvm::ArrayRef<Operand> operands)
      : opcode(opcode), operands(operands) {}

  /// Sets the instruction's action, and the registers that it uses.
  llvm::Error decode(Instruction &instruction);

  /// Whether there was such a modifier.
  bool take(llvm::StringRef modifier);
  /// Takes modifiers that must be there, as in "sync.aligned".
  void require(llvm::StringRef dotted);
  /// The row of `table` whose `name` is a modifier, or null.
  template <typename Row, size_t N>
  const Row *takeRow(const Row (&table)[N]) {
    for (const Row &row : table)
      if (take(row.name))
        return &row;
    return nullptr;
  }
  /// Takes the modifier that comes next, whatever it is.
  llvm::StringRef takeFirst();
  Type takeType();
  Space takeSpace();

  bool hasOperand() const { return !operands.empty(); }
  bool hasVector() const {
    return hasOperand() && operands.front().kind == Operand::Vector;
  }
  Register takeRegister();
  template <size_t N>
  std::array<Register, N> takeRegisters() {
    std::array<Register, N> registers;
    for (Register &each : registers)
      each = takeRegister();
    return registers;
  }
  /// `{a, b}`, of `count` registers if that is given. One needs no braces.
  Registers takeVector(std::optional<size_t> count = std::nullopt);
  Address takeAddress(size_t coordinates = 0);
  int64_t takeConstant();
  unsigned takeLabel();

  /// Lets the operands taken so far be ones that a `wgmma` is still writing.
  void allowUnfinishedSums() { used.clear(); }

  /// Makes decoding fail. The first reason is kept.
  Action refuse(const llvm::Twine &reason);

private:
  const Operand *takeOperand(Operand::Kind kind, llvm::StringRef expected);

  llvm::StringRef opcode;
  llvm::SmallVector<llvm::StringRef, 8> modifiers;
  llvm::ArrayRef<Operand> operands;
  Registers used;
  std::string failure;
};

struct Opcode {
  /// Where two rows have one name, the instruction's last type picks one.
  enum Domain : uint8_t { Any, Integers, Floats };

  /// The start of the instruction, up to a dot. The longest that fits is taken.
  llvm::StringLiteral name;
  Action (*decode)(Statement &);
  Domain domain = Any;
};

llvm::ArrayRef<Opcode> getAccessOpcodes();
llvm::ArrayRef<Opcode> getArithmeticOpcodes();
llvm::ArrayRef<Opcode> getBarrierOpcodes();
llvm::ArrayRef<Opcode> getMatrixOpcodes();
llvm::ArrayRef<Opcode> getMoveOpcodes();
llvm::ArrayRef<Opcode> getTmaOpcodes();

} // namespace frit::simulator

#endif // FRIT_TOOLS_SIMULATOR_STATEMENT_H
