// The numbers that the runtime needs from the SPIR-V specification.

#ifndef FRIT_RUNTIME_VULKAN_SPIRV_H
#define FRIT_RUNTIME_VULKAN_SPIRV_H

#include <cstdint>

namespace frit::runtime::vulkan::spirv {

constexpr uint32_t kMagic = 0x07230203, kHeaderWords = 5;
/// The word of the header that is greater than every id.
constexpr uint32_t kBoundWord = 3;

enum Opcode : uint8_t {
  OpCapability = 17,
  OpTypeBool = 20,
  OpTypeInt = 21,
  OpTypeStruct = 30,
  OpTypePointer = 32,
  OpConstant = 43,
  OpFunction = 54,
  OpVariable = 59,
  OpLoad = 61,
  OpStore = 62,
  OpAccessChain = 65,
  OpDecorate = 71,
  OpMemberDecorate = 72,
  OpIAdd = 128,
  OpULessThan = 176,
  OpPhi = 245,
  OpLoopMerge = 246,
  OpSelectionMerge = 247,
  OpLabel = 248,
  OpBranch = 249,
  OpBranchConditional = 250,
  OpReturn = 253,
};

constexpr uint32_t kStorageClassUniform = 2, kStorageClassStorageBuffer = 12;
constexpr uint32_t kCapabilityGroupNonUniform = 61;
constexpr uint32_t kDecorationBlock = 2, kDecorationBinding = 33,
                   kDecorationDescriptorSet = 34, kDecorationOffset = 35;
constexpr uint32_t kNoControl = 0;

/// An instruction's first word holds these two.
constexpr uint32_t getLength(uint32_t word) { return word >> 16; }
constexpr uint32_t getOpcode(uint32_t word) { return word & 0xffff; }

} // namespace frit::runtime::vulkan::spirv

#endif // FRIT_RUNTIME_VULKAN_SPIRV_H
