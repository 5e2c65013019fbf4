// Finds an instruction's row, and hands it the modifiers and operands.

#include "tools/simulator/Statement.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace frit::simulator {

std::string Instruction::describe() const {
  constexpr size_t kLongest = 110;
  SmallVector<StringRef> words;
  SplitString(text, words);
  std::string shown = join(words, " ");
  if (shown.size() > kLongest)
    shown = shown.substr(0, shown.rfind(' ', kLongest)) + " ...";
  return formatv("line {0} `{1}`", line, shown);
}

using OpcodeIndex = StringMap<SmallVector<const Opcode *, 2>>;

static OpcodeIndex indexOpcodes() {
  OpcodeIndex index;
  for (ArrayRef<Opcode> table :
       {getAccessOpcodes(), getArithmeticOpcodes(), getBarrierOpcodes(),
        getMatrixOpcodes(), getMoveOpcodes(), getTmaOpcodes()})
    for (const Opcode &row : table)
      index[row.name].push_back(&row);
  return index;
}

static const Opcode *findOpcode(StringRef opcode) {
  static const OpcodeIndex index = indexOpcodes();
  Opcode::Domain domain = Opcode::Any;
  if (std::optional<Type> type = Type::find(opcode.rsplit('.').second))
    domain = type->isFloat() ? Opcode::Floats : Opcode::Integers;
  for (StringRef name = opcode;; name = name.rsplit('.').first) {
    for (const Opcode *row : index.lookup(name))
      if (row->domain == Opcode::Any || row->domain == domain)
        return row;
    if (!name.contains('.'))
      return nullptr;
  }
}

Error Statement::decode(Instruction &instruction) {
  const Opcode *row = findOpcode(opcode);
  if (!row)
    return createStringError("the simulator does not know this instruction");
  SplitString(opcode.drop_front(row->name.size()), modifiers, ".");
  instruction.action = row->decode(*this);
  instruction.used = std::move(used);
  if (!modifiers.empty())
    refuse("the simulator does not know the modifier ." + modifiers.front());
  if (hasOperand())
    refuse("the simulator expected fewer operands");
  return failure.empty() ? Error::success() : createStringError(failure);
}

Action Statement::refuse(const Twine &reason) {
  if (failure.empty())
    failure = reason.str();
  return {};
}

bool Statement::take(StringRef modifier) {
  auto *found = find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

void Statement::require(StringRef dotted) {
  for (StringRef modifier : split(dotted, '.'))
    if (!take(modifier))
      refuse("the simulator expected the modifier ." + modifier);
}

StringRef Statement::takeFirst() {
  StringRef first = modifiers.empty() ? "" : modifiers.front();
  take(first);
  return first;
}

Type Statement::takeType() {
  for (StringRef modifier : modifiers)
    if (std::optional<Type> type = Type::find(modifier)) {
      take(modifier);
      return *type;
    }
  refuse("the simulator expected a type that it knows");
  return {};
}

Space Statement::takeSpace() {
  static constexpr struct {
    StringLiteral name;
    Space space;
  } kSpaces[] = {{"global", Space::Global},
                 {"shared", Space::Shared},
                 {"shared::cta", Space::Shared},
                 {"shared::cluster", Space::Cluster},
                 {"param", Space::Parameter}};
  // A copy names two spaces, its destination's first.
  for (StringRef modifier : modifiers)
    for (const auto &row : kSpaces)
      if (modifier == row.name) {
        take(modifier);
        return row.space;
      }
  return Space::Generic;
}

const Operand *Statement::takeOperand(Operand::Kind kind, StringRef expected) {
  if (!hasOperand() || operands.front().kind != kind) {
    refuse("the simulator expected " + expected + " as the next operand");
    return nullptr;
  }
  const Operand &operand = operands.consume_front();
  used.append(operand.registers);
  return &operand;
}

Register Statement::takeRegister() {
  const Operand *operand = takeOperand(Operand::Scalar, "a register");
  return operand ? operand->registers.front() : 0;
}

Registers Statement::takeVector(std::optional<size_t> count) {
  Registers registers = hasVector()
                            ? takeOperand(Operand::Vector, "")->registers
                            : Registers{takeRegister()};
  if (count && registers.size() != *count)
    refuse(formatv("expected {0} registers in an operand, found {1}", *count,
                   registers.size()));
  return registers;
}

Address Statement::takeAddress(size_t coordinates) {
  const Operand *operand = takeOperand(Operand::Memory, "an address");
  if (!operand)
    return {};
  ArrayRef<Register> registers = operand->registers;
  if (registers.size() != 1 + coordinates)
    refuse(formatv("expected {0} coordinates in an address, found {1}",
                   coordinates, registers.size() - 1));
  return {registers.front(), operand->number.value_or(0),
          Registers(registers.drop_front())};
}

int64_t Statement::takeConstant() {
  const Operand *operand = takeOperand(Operand::Scalar, "a constant");
  if (operand && operand->number)
    return *operand->number;
  refuse("the simulator expected a constant, and found a register");
  return 0;
}

unsigned Statement::takeLabel() {
  const Operand *operand = takeOperand(Operand::Label, "a label");
  return operand ? *operand->number : 0;
}

} // namespace frit::simulator
