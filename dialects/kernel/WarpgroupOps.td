// The ops of a target that has `warpgroups`: a copy engine and matrix units that
// work beside the threads, and the signals by which they all keep in step.
//
// Both engines keep 16-bit matrices in scratch as panels. A panel has lines of
// 64 elements and starts at a multiple of 1024 bytes. Element `c` of line `r` is
// at `64 * r + (c ^ (8 * (r % 8)))`, which spreads a column over all banks.

#ifndef FRIT_DIALECTS_KERNEL_WARPGROUPOPS_TD
#define FRIT_DIALECTS_KERNEL_WARPGROUPOPS_TD

include "dialects/kernel/KernelBase.td"

def Kernel_NeedsWarpgroups : NativeOpTrait<"NeedsWarpgroups"> {
  let cppNamespace = "::frit::kernel";
}

class Kernel_WarpgroupOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [Kernel_NeedsWarpgroups]>;

def Kernel_SubgroupIdOp : Kernel_WarpgroupOp<"subgroup_id"> {
  let summary = "The number of this thread's subgroup in its block";
  let description = [{
    Unlike a quotient of `kernel.thread_id`, the device knows that it is the same
    in all lanes, which must all take part.
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_SetRegistersOp : Kernel_WarpgroupOp<"set_registers"> {
  let summary = "Changes how many registers each thread of a warpgroup has";
  let description = [{
    A warpgroup is four subgroups, from a multiple of four on. One that wants
    `more` waits until the block's others have given them up.
  }];
  let arguments = (ins I32Attr:$count, UnitAttr:$more);
  let assemblyFormat = "(`more` $more^)? $count attr-dict";
}

def Kernel_SendOp : Kernel_WarpgroupOp<"send",
    [TypesMatchWith<"value is an element", "buffer", "value",
     "::llvm::cast<BufferType>($_self).getElementType()">]> {
  let summary = "Writes an element to the scratch of a block in the cluster";
  let description = [{
    That block must have started, and can read it after a barrier of the cluster.
  }];
  let arguments = (ins Kernel_Scalar:$value,
                       Arg<Kernel_Buffer, "", [MemWrite]>:$buffer, I32:$address,
                       I32:$block);
  let assemblyFormat = [{
    $value `,` $buffer `[` $address `]` `of` $block attr-dict `:` type($buffer)
  }];
}

def Kernel_MeetOp : Kernel_WarpgroupOp<"meet"> {
  let summary = "A barrier for some of the block's threads";
  let description = [{
    Waits until `threads` threads have come to the same `place`, a number from 1
    to 15. A thread that is `passing` counts, but does not wait.
  }];
  let arguments = (ins I32:$place, I32Attr:$threads, UnitAttr:$passing);
  let assemblyFormat = [{
    (`passing` $passing^)? $place `threads` $threads attr-dict
  }];
}

def Kernel_PublishOp : Kernel_WarpgroupOp<"publish"> {
  let summary = "Lets the engines see what this thread has written to scratch";
  let description = "It comes before the barrier after which they are started.";
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Signals
//===----------------------------------------------------------------------===//

class Kernel_SignalOp<string mnemonic, dag own>
    : Kernel_WarpgroupOp<mnemonic> {
  let arguments = !con((ins Kernel_Buffer:$signals, I32:$address), own);
}

def Kernel_InitSignalOp : Kernel_SignalOp<"init_signal", (ins I32Attr:$count)> {
  let summary = "Makes an `i64` in scratch a signal";
  let description = [{
    A signal goes through phases, the first of which is even. One ends when
    `count` threads have arrived, and the bytes that they announced have come.
    Other threads may use the signal after a barrier.
  }];
  let assemblyFormat = [{
    $signals `[` $address `]` `count` $count attr-dict `:` type($signals)
  }];
}

def Kernel_ArriveOp : Kernel_SignalOp<"arrive",
    (ins OptionalAttr<I32Attr>:$bytes, Optional<I32>:$block)> {
  let summary = "Arrives at a signal";
  let description = [{
    It may announce `bytes` that `kernel.load_box` will bring. With `block`, it
    arrives instead at the like signal of that block of the cluster.
  }];
  let assemblyFormat = [{
    $signals `[` $address `]` (`bytes` $bytes^)? (`of` $block^)? attr-dict `:`
    type($signals)
  }];
}

def Kernel_AwaitSignalOp : Kernel_SignalOp<"await_signal", (ins I32:$parity)> {
  let summary = "Waits until a signal is not in a phase of this `parity`";
  let description = "What was written before the phase ended can then be read.";
  let assemblyFormat = [{
    $signals `[` $address `]` `parity` $parity attr-dict `:` type($signals)
  }];
}

//===----------------------------------------------------------------------===//
// The copy engine
//===----------------------------------------------------------------------===//

def Kernel_LoadBoxOp : Kernel_WarpgroupOp<"load_box"> {
  let summary = "Starts to copy a box of a tensor map to a panel";
  let description = [{
    The box starts at `corner`, innermost axis first, and has zeros where it
    lies outside the tensor. Its bytes count towards the signal. With `cluster`,
    each of that many blocks receives the box, and counts its bytes.
  }];
  let arguments = (ins Kernel_TensorMap:$map, Variadic<I32>:$corner,
                       Kernel_Buffer:$target, I32:$targetAddress,
                       Kernel_Buffer:$signals, I32:$signalAddress,
                       DefaultValuedAttr<I32Attr, "1">:$cluster);
  let assemblyFormat = [{
    $map `[` $corner `]` `to` $target `[` $targetAddress `]` `signal` $signals
    `[` $signalAddress `]` attr-dict `:` type($target) `,` type($signals)
  }];
}

def Kernel_StoreBoxOp : Kernel_WarpgroupOp<"store_box"> {
  let summary = "Starts to copy a panel to a box of a tensor map";
  let description = "What lies outside the tensor is not written.";
  let arguments = (ins Kernel_Buffer:$source, I32:$sourceAddress,
                       Kernel_TensorMap:$map, Variadic<I32>:$corner);
  let assemblyFormat = [{
    $source `[` $sourceAddress `]` `to` $map `[` $corner `]` attr-dict `:`
    type($source)
  }];
}

def Kernel_AwaitStoresOp : Kernel_WarpgroupOp<"await_stores"> {
  let summary = "Waits until this thread's boxes have left scratch";
  let description = "The last `pending` of them may still be there.";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`but` $pending attr-dict";
}

//===----------------------------------------------------------------------===//
// The matrix units
//===----------------------------------------------------------------------===//

def Kernel_MultiplyPanelsOp : Kernel_WarpgroupOp<"multiply_panels",
    [AttrSizedOperandSegments]> {
  let summary = "Starts a warpgroup's product of 64 rows";
  let description = [{
    Adds a matrix of 64 rows and `depth` columns, times one of `depth` rows, to
    the `sums` if there are any. The results may be used only by another such op,
    or by `kernel.await_products`.

    Lane `l` of subgroup `s` holds as its result `4 * c + 2 * h + e` the element
    in row `16 * s + 8 * h + l / 4` and column `8 * c + 2 * (l % 4) + e`. The
    left factor is either in scratch, or in `pairs` of columns, held likewise.

    A factor in scratch has its lines along the depth, unless it is `transposed`.
    Where it is wider than a line, the next panel is `pitch` elements on.
  }];
  let arguments = (ins Optional<Kernel_Buffer>:$lhs, Optional<I32>:$lhsAddress,
                       Variadic<FixedVectorOfLengthAndType<[2], [F16, BF16]>>
                           :$pairs,
                       Kernel_Buffer:$rhs, I32:$rhsAddress, Variadic<F32>:$sums,
                       I32Attr:$depth, I32Attr:$lhs_pitch, I32Attr:$rhs_pitch,
                       UnitAttr:$lhs_transposed, UnitAttr:$rhs_transposed);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = [{
    ($lhs^ `[` $lhsAddress `]` `:` type($lhs))?
    (`pairs` $pairs^ `:` type($pairs))? `by` $rhs `[` $rhsAddress `]` `:`
    type($rhs) (`plus` $sums^)? attr-dict `->` type($results)
  }];
  let hasVerifier = 1;
}

def Kernel_AwaitProductsOp : Kernel_WarpgroupOp<"await_products"> {
  let summary = "Waits for the warpgroup's products";
  let description = [{
    The last `pending` of them may still be under way. It hands on `sums`, which
    are results of the others.
  }];
  let arguments = (ins Variadic<F32>:$sums, I32Attr:$pending);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = "$sums `but` $pending attr-dict (`:` type($results)^)?";
  let hasVerifier = 1;
}

#endif // FRIT_DIALECTS_KERNEL_WARPGROUPOPS_TD
