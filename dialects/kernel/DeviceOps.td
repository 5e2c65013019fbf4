// Scheduled kernels: what one thread of one block does.

#ifndef FRIT_DIALECTS_KERNEL_DEVICEOPS_TD
#define FRIT_DIALECTS_KERNEL_DEVICEOPS_TD

include "dialects/common/Combiner.td"
include "dialects/kernel/KernelBase.td"

def Kernel_Address : AnyTypeOf<[I32, I64], "32- or 64-bit address">;
def Kernel_Lanes : AnyTypeOf<[Kernel_Scalar, FixedVectorOfRank<[1]>],
                             "scalar or vector">;
def Kernel_LaneMask : AnyTypeOf<[I1, FixedVectorOfRankAndType<[1], [I1]>],
                                "mask">;

def Kernel_EntryOp : Kernel_FunctionOp<"entry",
    (ins I64Attr:$threads, OptionalAttr<I64Attr>:$scratch_bytes,
         OptionalAttr<Kernel_Report>:$report,
         OptionalAttr<I64Attr>:$cluster, UnitAttr:$early,
         OptionalAttr<I32Attr>:$span)> {
  let summary = "A scheduled kernel";
  let description = [{
    The body is run by each of `threads` threads in each block of a launch. On a
    CPU a block has one thread. Buffers that the kernel writes are marked
    `kernel.written`, and overlap no other argument. `index` occurs only as the
    type of arguments, which the body casts. On a target with warpgroups, each
    `cluster` blocks in a row run at the same time, and can work together; and an
    `early` entry starts while the launch before it still runs, and then waits for
    that launch by itself (programmatic dependent launch).

    On a CPU, an entry with a `span` cuts its blocks into groups of that many.
    One run of its body does `kernel.block_count` successive blocks of a group.

    Conversion to a target moves the body to the nested module `@device`. It
    leaves a declaration, with the `scratch_bytes` of shared memory that a block needs.

    ```mlir
    kernel.entry @copy(%x: !kernel.buffer<f32>,
                       %y: !kernel.buffer<f32> {kernel.written})
        attributes {threads = 64} {
      %i = kernel.thread_id
      %0 = kernel.read %x[%i : i32] align 4 : <f32> -> f32
      kernel.write %0, %y[%i : i32] align 4 : f32 -> <f32>
    }
    ```
  }];
  let extraClassDeclaration = functionDeclarations # [{
    static constexpr ::llvm::StringLiteral kWritten = "kernel.written";
    bool isWritten(unsigned argument) {
      return static_cast<bool>(getArgAttr(argument, kWritten));
    }
  }];
}

def Kernel_BlockIdOp : Kernel_Op<"block_id", [Pure]> {
  let summary = "The number of this block in its launch";
  let description = "Blocks are numbered from 0, and fewer than 2^31.";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_BlockCountOp : Kernel_Op<"block_count", [Pure]> {
  let summary = "How many blocks this run does, on a CPU";
  let description = [{
    They start at `kernel.block_id`. The runtime picks the count, from 1 to the
    entry's `span`, and the results must not depend on it.
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_ThreadIdOp : Kernel_Op<"thread_id", [Pure]> {
  let summary = "The number of this thread in its block";
  let description = [{
    Thread `t` is lane `t % s` of warp `t / s`, where `s` is the target's
    `subgroup_size`.
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_SharedOp : Kernel_Op<"shared"> {
  let summary = "Allocates shared memory";
  let description = [{
    On a CPU, whose blocks have one thread, it is a scratch buffer of that thread.
    It holds `size` elements, starts undefined, is aligned to 64 bytes, and
    overlaps no other buffer. A `swizzled` one, for TMA and wgmma, is aligned to
    1024 bytes. The op stands directly in an entry's body.
  }];
  let arguments = (ins I64Attr:$size, UnitAttr:$swizzled);
  let results = (outs Res<Kernel_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$size (`swizzled` $swizzled^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_ReadOp : Kernel_Op<"read",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads an element, or a vector of consecutive ones";
  let description = [{
    The first element's address is a multiple of `align` bytes. Where the mask
    is false, nothing is read and the result is zero. The mask is one `i1` for
    the whole access, or on a CPU a vector of them. On a GPU a vector has 2, 4,
    8 or 16 elements and at most 16 bytes, and is aligned to its size. A read of
    `constant` memory, which the kernel never writes, has no effects.
  }];
  let arguments = (ins Kernel_Buffer:$buffer, Kernel_Address:$address,
                       Optional<Kernel_LaneMask>:$mask, I64Attr:$align,
                       UnitAttr:$constant);
  let results = (outs Kernel_Lanes:$result);
  let assemblyFormat = [{
    (`constant` $constant^)? $buffer `[` $address `:` type($address) `]`
    (`if` $mask^ `:` type($mask))? `align` $align attr-dict `:` type($buffer)
    `->` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_WriteOp : Kernel_Op<"write"> {
  let summary = "Writes an element, or a vector of consecutive ones";
  let description = "The mask and alignment are as in `kernel.read`.";
  let arguments = (ins Kernel_Lanes:$value,
                       Arg<Kernel_Buffer, "", [MemWrite]>:$buffer,
                       Kernel_Address:$address, Optional<Kernel_LaneMask>:$mask,
                       I64Attr:$align);
  let assemblyFormat = [{
    $value `,` $buffer `[` $address `:` type($address) `]`
    (`if` $mask^ `:` type($mask))? `align` $align attr-dict `:` type($value)
    `->` type($buffer)
  }];
  let hasVerifier = 1;
}

def Kernel_AtomicOp : Kernel_Op<"atomic",
    [TypesMatchWith<"value is an element", "buffer", "value",
     "::llvm::cast<BufferType>($_self).getElementType()">]> {
  let summary = "Combines an integer with an element in one indivisible step";
  let description = [{
    For a GPU. The combiner is `sum`, `max`, `min`, `umax` or `umin`, whose
    results do not depend on the order of the threads. The op orders no other
    access. Vulkan has it for i32 alone. PTX: `atom` or `red`.
  }];
  let arguments = (ins Combiner:$combiner, AnyTypeOf<[I32, I64]>:$value,
                       Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer,
                       Kernel_Address:$address);
  let assemblyFormat = [{
    $combiner $value `,` $buffer `[` $address `:` type($address) `]` attr-dict
    `:` type($buffer)
  }];
  let hasVerifier = 1;
}

def Kernel_PrefetchOp : Kernel_Op<"prefetch"> {
  let summary = "Asks for an element to be brought into a cache";
  let description = [{
    The address may lie outside the buffer. On CUDA the cache is the second-level
    one, and an `early` entry's leading prefetches come before its wait. Vulkan has
    no such op.
  }];
  let arguments = (ins Kernel_Buffer:$buffer, Kernel_Address:$address);
  let assemblyFormat = [{
    $buffer `[` $address `:` type($address) `]` attr-dict `:` type($buffer)
  }];
}

def Kernel_BarrierOp : Kernel_Op<"barrier"> {
  let summary = "Waits for the block's other threads";
  let description = [{
    Shared memory that was written before the barrier can be read after it. With
    `warp`, the barrier is for the threads of one warp, and with `cluster` for
    those of all blocks in the cluster.
  }];
  let arguments = (ins UnitAttr:$warp, UnitAttr:$cluster);
  let assemblyFormat = [{
    (`warp` $warp^)? (`cluster` $cluster^)? attr-dict
  }];
}

def Kernel_ShuffleOp : Kernel_Op<"shuffle",
    [AllTypesMatch<["value", "result"]>]> {
  let summary = "Takes a value from another lane of the warp";
  let description = [{
    Lane `l` gets the value of lane `l ^ bits`. All lanes take part.
  }];
  let arguments = (ins AnyTypeOf<[I32, F32, I64, F64]>:$value, I32Attr:$bits);
  let results = (outs AnyTypeOf<[I32, F32, I64, F64]>:$result);
  let assemblyFormat = "$value `xor` $bits attr-dict `:` type($value)";
}

def Kernel_CpAsyncOp : Kernel_Op<"cp_async"> {
  let summary = "Starts to copy 16 aligned bytes to shared memory";
  let description = [{
    Where the mask is false, nothing is read and zeros are written. PTX: `cp.async`.
  }];
  let arguments = (ins Arg<Kernel_Buffer, "", [MemRead]>:$source,
                       Kernel_Address:$sourceAddress,
                       Arg<Kernel_Buffer, "", [MemWrite]>:$target,
                       I32:$targetAddress, Optional<I1>:$mask);
  let assemblyFormat = [{
    $source `[` $sourceAddress `:` type($sourceAddress) `]` `to` $target `[`
    $targetAddress `]` (`if` $mask^)? attr-dict `:` type($source) `->`
    type($target)
  }];
}

def Kernel_CpAsyncCommitOp : Kernel_Op<"cp_async_commit"> {
  let summary = "Makes a group of the copies that this thread has started";
  let description = "The group may be empty. PTX: `cp.async.commit_group`.";
  let assemblyFormat = "attr-dict";
}

def Kernel_CpAsyncWaitOp : Kernel_Op<"cp_async_wait"> {
  let summary = "Waits until at most `pending` groups of copies are under way";
  let description = [{
    Other threads see the copies after a barrier. PTX: `cp.async.wait_group`.
  }];
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Kernel_FragmentZeroOp : Kernel_Op<"fragment_zero", [Pure]> {
  let summary = "A fragment of zeros";
  let description = "It starts a sum.";
  let results = (outs Kernel_Fragment:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Kernel_FragmentReadOp : Kernel_Op<"fragment_read"> {
  let summary = "Reads a fragment from shared memory";
  let description = [{
    Element `(r, c)` is at `address + r * stride + c`, or, if `transposed`, at
    `address + c * stride + r`. Address and stride are multiples of 16 bytes,
    and the same in all lanes. Elements of 8 bits must be neighbours along the
    depth. PTX: `ldmatrix`, for elements of 8 and 16 bits.
  }];
  let arguments = (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer, I32:$address,
                       I32Attr:$stride, UnitAttr:$transposed);
  let results = (outs Kernel_Fragment:$result);
  let assemblyFormat = [{
    $buffer `[` $address `]` `stride` $stride (`transposed` $transposed^)?
    attr-dict `:` type($buffer) `->` type($result)
  }];
}

def Kernel_FragmentWriteOp : Kernel_Op<"fragment_write"> {
  let summary = "Writes a sum fragment to shared memory";
  let description = "Element `(r, c)` goes to `address + r * stride + c`.";
  let arguments = (ins Kernel_Fragment:$value,
                       Arg<Kernel_Buffer, "", [MemWrite]>:$buffer, I32:$address,
                       I32Attr:$stride);
  let assemblyFormat = [{
    $value `,` $buffer `[` $address `]` `stride` $stride attr-dict `:`
    type($value) `->` type($buffer)
  }];
}

def Kernel_FragmentPackOp : Kernel_Op<"fragment_pack", [Pure]> {
  let summary = "Makes a fragment of some elements from each lane";
  let description = [{
    Element `4 * c + 2 * h + e` of lane `l` is in row `8 * h + l / 4` and column
    `8 * c + 2 * (l % 4) + e`. In an rhs, element `4 * h + 2 * c + e` is there, with
    rows and columns exchanged. An operand's elements have 16 bits, or else each
    stands for two neighbours of 8 bits. Only CUDA says where a fragment's elements
    are, so only it has this op.
  }];
  let arguments = (ins FixedVectorOfLength<[8, 16]>:$elements);
  let results = (outs Kernel_Fragment:$result);
  let assemblyFormat = [{
    $elements attr-dict `:` type($elements) `->` type($result)
  }];
}

def Kernel_FragmentUnpackOp : Kernel_Op<"fragment_unpack", [Pure]> {
  let summary = "A lane's eight elements of a sum";
  let description = "It undoes `kernel.fragment_pack`.";
  let arguments = (ins Kernel_Fragment:$value);
  let results = (outs FixedVectorOfLengthAndType<[8], [F32, I32]>:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `->` type($result)";
}

def Kernel_MmaOp : Kernel_Op<"mma",
    [AllTypesMatch<["sum", "result"]>]> {
  let summary = "Adds the product of two fragments to a third";
  let description = [{
    All lanes of the warp take part. The operands have one type, or are both 8-bit
    floats. PTX: `mma.sync`. SPIR-V: `OpCooperativeMatrixMulAddKHR`.
  }];
  let arguments = (ins Kernel_Fragment:$lhs, Kernel_Fragment:$rhs,
                       Kernel_Fragment:$sum);
  let results = (outs Kernel_Fragment:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $sum attr-dict `:` type($lhs) `,` type($rhs) `,`
    type($sum)
  }];
  let hasVerifier = 1;
}

#endif // FRIT_DIALECTS_KERNEL_DEVICEOPS_TD
