// Adds the watch to a shader. Just before it returns:
//
//   for (i = 0; i < watch.steps; ++i) {}
//   if (i < watch.steps)
//     watch.wasCutShort = 1;

#include "runtime/vulkan/LoopWatch.h"

#include "runtime/vulkan/Spirv.h"

#include <cstddef>

namespace frit::runtime::vulkan {

using namespace spirv;

namespace {
/// What the watch takes from the shader, and where its parts go.
struct Landmarks {
  uint32_t word = 0, boolean = 0, lastBlock = 0;
  size_t decorations = 0, function = 0, end = 0;
  bool hasLoop = false;
};

struct Instructions : std::vector<uint32_t> {
  void add(Opcode opcode, std::initializer_list<uint32_t> operands) {
    push_back(uint32_t(operands.size() + 1) << 16 | opcode);
    insert(end(), operands);
  }
};
} // namespace

/// A shader of Frit's has one function, which returns at its end.
static Landmarks survey(std::span<const uint32_t> shader) {
  Landmarks found;
  for (size_t at = kHeaderWords; at < shader.size();
       at += getLength(shader[at])) {
    uint32_t opcode = getOpcode(shader[at]), length = getLength(shader[at]);
    if (opcode == OpTypeInt && length == 4 && shader[at + 2] == 32)
      found.word = shader[at + 1];
    if (opcode == OpTypeBool && length == 2)
      found.boolean = shader[at + 1];
    if (opcode == OpLabel && length == 2)
      found.lastBlock = shader[at + 1];
    if (opcode == OpDecorate)
      found.decorations = at;
    if (opcode == OpFunction)
      found.function = at;
    if (opcode == OpReturn)
      found.end = at;
    found.hasLoop |= opcode == OpLoopMerge;
  }
  return found;
}

std::vector<uint32_t> watchLoops(std::span<const uint32_t> shader,
                                 uint32_t binding) {
  auto [word, boolean, lastBlock, decorationsAt, functionAt, endAt, hasLoop] =
      survey(shader);
  if (!hasLoop)
    return {};
  uint32_t bound = shader[kBoundWord];
  auto makeId = [&] { return bound++; };
  uint32_t block = makeId(), blockPointer = makeId(), wordPointer = makeId(),
           watch = makeId(), zero = makeId(), one = makeId();

  Instructions decorations;
  decorations.add(OpDecorate, {block, kDecorationBlock});
  decorations.add(OpMemberDecorate,
                  {block, 0, kDecorationOffset, offsetof(LoopWatch, steps)});
  decorations.add(OpMemberDecorate, {block, 1, kDecorationOffset,
                                     offsetof(LoopWatch, wasCutShort)});
  decorations.add(OpDecorate, {watch, kDecorationDescriptorSet, 0});
  decorations.add(OpDecorate, {watch, kDecorationBinding, binding});

  Instructions globals;
  globals.add(OpTypeStruct, {block, word, word});
  globals.add(OpTypePointer, {blockPointer, kStorageClassStorageBuffer, block});
  globals.add(OpTypePointer, {wordPointer, kStorageClassStorageBuffer, word});
  globals.add(OpVariable, {blockPointer, watch, kStorageClassStorageBuffer});
  globals.add(OpConstant, {word, zero, 0});
  globals.add(OpConstant, {word, one, 1});

  uint32_t header = makeId(), latch = makeId(), after = makeId(),
           report = makeId(), exit = makeId();
  uint32_t stepsAddress = makeId(), flagAddress = makeId(), steps = makeId(),
           i = makeId(), next = makeId(), goesOn = makeId(), isShort = makeId();
  Instructions code;
  code.add(OpAccessChain, {wordPointer, stepsAddress, watch, zero});
  code.add(OpLoad, {word, steps, stepsAddress});
  code.add(OpBranch, {header});
  code.add(OpLabel, {header});
  code.add(OpPhi, {word, i, zero, lastBlock, next, latch});
  code.add(OpULessThan, {boolean, goesOn, i, steps});
  code.add(OpLoopMerge, {after, latch, kNoControl});
  code.add(OpBranchConditional, {goesOn, latch, after});
  code.add(OpLabel, {latch});
  code.add(OpIAdd, {word, next, i, one});
  code.add(OpBranch, {header});
  code.add(OpLabel, {after});
  code.add(OpULessThan, {boolean, isShort, i, steps});
  code.add(OpSelectionMerge, {exit, kNoControl});
  code.add(OpBranchConditional, {isShort, report, exit});
  code.add(OpLabel, {report});
  code.add(OpAccessChain, {wordPointer, flagAddress, watch, one});
  code.add(OpStore, {flagAddress, one});
  code.add(OpBranch, {exit});
  code.add(OpLabel, {exit});

  // The last goes in first, so that the earlier places stay where they are.
  std::vector<uint32_t> watched(shader.begin(), shader.end());
  for (auto [at, added] : {std::pair(endAt, &code),
                           {functionAt, &globals},
                           {decorationsAt, &decorations}})
    watched.insert(watched.begin() + ptrdiff_t(at), added->begin(),
                   added->end());
  watched[kBoundWord] = bound;
  return watched;
}

} // namespace frit::runtime::vulkan
