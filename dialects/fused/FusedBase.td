// The fused dialect and its op base.
//
// The dialect, and the types, attributes and base class that its ops share.

#ifndef FRIT_DIALECTS_FUSED_FUSEDBASE_TD
#define FRIT_DIALECTS_FUSED_FUSEDBASE_TD

include "dialects/common/Constraints.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Fused_Dialect : Dialect {
  let name = "fused";
  let cppNamespace = "::frit::fused";
  let summary = "The named blocks of neural networks";
  let description = [{
    A `fused` op means its expansion into the primitives of `pw`, `view` and
    `axis`, which `--unfuse` writes out. No later pass knows these ops by name,
    so the same block written in primitives runs just as fast.

    **Numbers.** An op computes in f32, or in f64 if any operand or result is
    f64, and rounds only its results and the operands of its matrix products.
    Those operands have the element type of the op's first operand; the
    recurrences do not round them. Biases, gains, residuals and tables may have
    any float type. So may a result, which is how an op casts; it is inferred as
    the first operand's. Where a result has 16 bits, a target may use its
    cheaper forms of division and of the transcendental functions. The few ops
    that take integers compute in their result's type, and wrap.

    **Shapes.** Weights are `[in, out]`, and leading axes are batch axes. An
    operand that *broadcasts* is aligned at the right, and repeats along missing
    axes and those of the constant extent 1. Any extent may be `?`. What cannot
    be checked of a `?` when compiling is checked at launch. In a list of
    sizes, strides, dilations or padding, and as a number of groups, an `index`
    value may stand for any constant.

    **Syntax.** Optional operands follow the required ones, in the order shown.
    Then come the attributes, in any order. Types are listed as the operands
    are written.
  }];
}

def Fused_Float : AnyTypeOf<[F16, BF16, F32, F64], "f16, bf16, f32 or f64",
                            "::mlir::FloatType">;
def Fused_Tensor : Frit_TensorOf<Fused_Float>;
def Fused_State : Frit_TensorOf<AnyTypeOf<[F32, F64], "f32 or f64">>;
def Fused_Numbers : Frit_TensorOf<AnyTypeOf<
    [F16, BF16, F32, F64, I8, I16, I32, I64],
    "f16, bf16, f32, f64, i8, i16, i32 or i64">>;

// A list that is empty unless it is given.
def Fused_List : DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">;

def Fused_Epsilon : DefaultValuedAttr<F64Attr, "1e-5">;

def Fused_Activation : I32EnumAttr<"Activation", "an elementwise function", [
    I32EnumAttrCase<"Relu", 0, "relu">,
    I32EnumAttrCase<"Sigmoid", 1, "sigmoid">,
    I32EnumAttrCase<"Silu", 2, "silu">,
    I32EnumAttrCase<"Gelu", 3, "gelu">,
    I32EnumAttrCase<"GeluTanh", 4, "gelu_tanh">,
    I32EnumAttrCase<"Tanh", 5, "tanh">,
    I32EnumAttrCase<"Exp", 6, "exp">,
    I32EnumAttrCase<"Log", 7, "log">,
    I32EnumAttrCase<"Sqrt", 8, "sqrt">,
    I32EnumAttrCase<"Rsqrt", 9, "rsqrt">,
    I32EnumAttrCase<"Recip", 10, "recip">,
    I32EnumAttrCase<"Neg", 11, "neg">,
    I32EnumAttrCase<"Abs", 12, "abs">,
    I32EnumAttrCase<"Sin", 13, "sin">,
    I32EnumAttrCase<"Cos", 14, "cos">,
    I32EnumAttrCase<"Tan", 15, "tan">,
    I32EnumAttrCase<"Atan", 16, "atan">,
    I32EnumAttrCase<"Round", 17, "round">]> {
  let cppNamespace = "::frit::fused";
}

// An op's constraints and its result types come from one function, `check`,
// which serves both the verifier and type inference.
class Fused_Op<string mnemonic, list<Trait> traits = []>
    : Op<Fused_Dialect, mnemonic, traits # [Pure, InferTypeOpAdaptor]> {
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Checks the operands and attributes, and infers the result types.
    static void check(Adaptor op, Checker &checker);
    static bool isCompatibleReturnTypes(::mlir::TypeRange inferred,
                                        ::mlir::TypeRange actual);
  }];
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyOp(*this); }

    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, ::std::optional<::mlir::Location> location,
        Adaptor op, ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return inferTypes<$cppClass>(location, op, types);
    }

    bool $cppClass::isCompatibleReturnTypes(::mlir::TypeRange inferred,
                                            ::mlir::TypeRange actual) {
      return ::mlir::succeeded(::mlir::verifyCompatibleShapes(inferred, actual));
    }
  }];
}

#endif // FRIT_DIALECTS_FUSED_FUSEDBASE_TD
