// Turns reads and writes of elements into accesses to units of words.

#include "conversions/KernelToSPIRV/Memory.h"

using namespace mlir;

namespace frit::shader {

constexpr int64_t kWordBytes = 4;
/// Fragments' addresses and strides are multiples of this.
constexpr int64_t kFragmentUnit = 16;

int64_t getAccessBytes(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getNumElements() * getAccessBytes(vector.getElementType());
  return kernel::getByteSize(type);
}

static int64_t getSharedUnit(kernel::SharedOp shared) {
  int64_t unit = kWordBytes;
  for (Operation *user : shared->getUsers()) {
    int64_t bytes = kFragmentUnit;
    if (auto read = dyn_cast<kernel::ReadOp>(user))
      bytes = getAccessBytes(read.getType());
    if (isa<kernel::AtomicOp>(user))
      bytes = kWordBytes;
    if (auto write = dyn_cast<kernel::WriteOp>(user))
      bytes = getAccessBytes(write.getValue().getType());
    unit = std::max(unit, bytes);
  }
  return unit;
}

int64_t getSharedBytes(kernel::SharedOp shared) {
  int64_t elementBytes = kernel::getByteSize(shared.getType().getElementType());
  return llvm::alignTo(shared.getSize() * elementBytes, getSharedUnit(shared));
}

Memory::Memory(Shader &shader, Type element)
    : shader(&shader), element(element),
      elementBytes(kernel::getByteSize(element)) {}

Memory Memory::bind(Shader &shader, Type element, unsigned binding,
                    bool written) {
  Memory memory(shader, element);
  memory.binding = binding;
  memory.written = written;
  memory.skip =
      shader.declareSpecConstant(binding) >> llvm::Log2_64(memory.elementBytes);
  return memory;
}

Memory Memory::allocate(Shader &shader, kernel::SharedOp shared) {
  Memory memory(shader, shared.getType().getElementType());
  int64_t unit = memory.sharedUnit = getSharedUnit(shared);
  memory.arrays[unit] = shader.declareShared(
      shader.getWordsType(unit / kWordBytes), getSharedBytes(shared) / unit);
  return memory;
}

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

bool Memory::hasUnit(int64_t bytes) const {
  if (sharedUnit)
    return bytes == sharedUnit;
  return bytes >= kWordBytes ||
         (bytes == 1 ? shader->target.storage8 : shader->target.storage16);
}

Global Memory::getArray(int64_t unitBytes) {
  Global &array = arrays[unitBytes];
  if (!array.op) {
    Type unit = unitBytes < kWordBytes
                    ? shader->builder.getIntegerType(8 * unitBytes)
                    : shader->getWordsType(unitBytes / kWordBytes);
    array = shader->declareBuffer(binding, unit, written);
  }
  return array;
}

Scalar Memory::getIndex(Address at, int64_t unitBytes) {
  unsigned shift = llvm::Log2_64(unitBytes / elementBytes);
  int32_t units = at.offset >> shift;
  int32_t rest = at.offset - (units << shift);
  Scalar index = skip ? at.base + *skip : at.base;
  if (rest)
    index = index + rest;
  // Without its offset, an address may be negative.
  if (shift)
    index = units ? signedShiftRight(index, shift) : index >> shift;
  return units ? index + units : index;
}

Scalar Memory::getByteInUnit(Address at, int64_t unitBytes) {
  int64_t last = unitBytes / elementBytes - 1;
  Scalar position = skip ? at.base + *skip : at.base;
  if (at.offset & last)
    position = position + (at.offset & last);
  return (position & last) * elementBytes;
}

/// Pointers that cover the access: one to its unit, or one to each word that it
/// touches.
SmallVector<Value, 2> Memory::locate(Address at, int64_t bytes) {
  int64_t unit = hasUnit(bytes) ? bytes : std::max(sharedUnit, kWordBytes);
  Scalar index = getIndex(at, unit);
  if (unit == bytes || unit == kWordBytes)
    return {shader->pointTo(getArray(unit), index)};
  Scalar first = getByteInUnit(at, unit) >> 2;
  SmallVector<Value, 2> pointers;
  for (int64_t word = 0; word * kWordBytes < bytes; ++word)
    pointers.push_back(
        shader->pointTo(getArray(unit), {index, word ? first + word : first}));
  return pointers;
}

//===----------------------------------------------------------------------===//
// Words
//===----------------------------------------------------------------------===//

Scalars Memory::readWords(Address at, int64_t bytes) {
  SmallVector<Value, 2> pointers = locate(at, bytes);
  if (bytes < kWordBytes) {
    Scalar loaded = shader->load(pointers.front());
    if (hasUnit(bytes))
      return {convert(loaded, shader->getWordsType(1))};
    Scalar shift = getByteInUnit(at, kWordBytes) * 8;
    return {(loaded >> shift) & ((1u << 8 * bytes) - 1)};
  }
  Scalars words;
  for (Value pointer : pointers)
    words.append(toWords(shader->load(pointer)));
  return words;
}

void Memory::writeWords(Address at, ArrayRef<Scalar> words, int64_t bytes) {
  SmallVector<Value, 2> pointers = locate(at, bytes);
  if (hasUnit(bytes)) {
    Type unit = Shader::getPointee(pointers.front());
    shader->store(pointers.front(), bytes < kWordBytes
                                        ? convert(words.front(), unit)
                                        : fromWords(words, unit));
  } else if (bytes < kWordBytes) {
    Scalar shift = getByteInUnit(at, kWordBytes) * 8;
    Scalar mask = shader->word((1u << 8 * bytes) - 1) << shift;
    shader->storeBits(pointers.front(), words.front() << shift, mask);
  } else {
    for (auto [pointer, word] : llvm::zip_equal(pointers, words))
      shader->store(pointer, word);
  }
}

Scalars Memory::unpack(ArrayRef<Scalar> words, int64_t lanes) {
  int64_t bits = 8 * elementBytes;
  Scalars result;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    int64_t first = lane * bits / 32, shift = lane * bits % 32;
    if (bits >= 32) {
      result.push_back(fromWords(words.slice(first, bits / 32), element));
      continue;
    }
    Scalar value = shift ? words[first] >> shift : words[first];
    bool highest = shift + bits == 32 || lane + 1 == lanes;
    result.push_back(highest ? value : value & ((1u << bits) - 1));
  }
  return result;
}

Scalars Memory::pack(ArrayRef<Scalar> lanes) {
  int64_t bits = 8 * elementBytes;
  Scalars words;
  for (auto [lane, value] : llvm::enumerate(lanes)) {
    if (int64_t shift = lane * bits % 32)
      words.back() = words.back() | (value << shift);
    else
      words.append(toWords(value));
  }
  return words;
}

//===----------------------------------------------------------------------===//
// Masks and fragments
//===----------------------------------------------------------------------===//

Scalars Memory::read(Address at, int64_t bytes, std::optional<Scalar> mask) {
  if (!mask)
    return readWords(at, bytes);
  Scalars zeros(llvm::divideCeil(bytes, kWordBytes), shader->word(0));
  Type type = shader->getWordsType(zeros.size());
  Value result = shader->makeVariable(type);
  shader->store(result, fromWords(zeros, type));
  shader->branch(*mask, [&] {
    shader->store(result, fromWords(readWords(at, bytes), type));
  });
  return toWords(shader->load(result));
}

void Memory::write(Address at, ArrayRef<Scalar> words, int64_t bytes,
                   std::optional<Scalar> mask) {
  auto store = [&] { writeWords(at, words, bytes); };
  if (mask)
    shader->branch(*mask, store);
  else
    store();
}

void Memory::combineAtomically(Address at, Combiner combiner, Scalar word) {
  shader->combineAtomically(locate(at, kWordBytes).front(), combiner, word);
}

Scalar Memory::readFragment(Address at, kernel::FragmentType type,
                            uint32_t stride, bool transposed) {
  return shader->loadMatrix(type, locate(at, kFragmentUnit).front(),
                            stride * elementBytes / kFragmentUnit, transposed);
}

void Memory::writeFragment(Address at, Scalar fragment, uint32_t stride) {
  shader->storeMatrix(locate(at, kFragmentUnit).front(), fragment,
                      stride * elementBytes / kFragmentUnit);
}

} // namespace frit::shader
