// toy.roll joins fusion and autodiff by implementing Frit's interfaces.
//
//   toy-compile INPUT.mlir OUTPUT.frit [vjp]

#include "api/compiler/Compiler.h"
#include "conversions/LinalgToFrit/Passes.h"
#include "dialects/common/Interfaces.h"
#include "passes/autodiff/Derivatives.h"
#include "passes/autodiff/Passes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/PassManager.h"

#include <fstream>

#include "dialect-decls.inc"
#include "dialect-defs.inc"
#define GET_OP_CLASSES
#include "op-decls.inc"
#define GET_OP_CLASSES
#include "op-defs.inc"

using namespace mlir;
using namespace frit;
using toy::RollOp;

void toy::ToyDialect::initialize() { addOperations<RollOp>(); }

OpClass RollOp::getOpClass() { return OpClass::View; }

SmallVector<Shape> RollOp::inferShapes(SizeContext &sizes) {
  return {sizes.getShape(getSource())};
}

/// Says where each element comes from. That is all that fusion needs.
SmallVector<ViewRead> RollOp::mapIndex(ArrayRef<IndexExpr> index,
                                       IndexContext &context) {
  Index from(index);
  if (!from.empty())
    from.back() =
        (from.back() - getShift()) % context.getShape(getSource()).back();
  return {{getSource(), from}};
}

LogicalResult RollOp::buildVjp(autodiff::Derivatives &d) {
  d.add(getSource(),
        RollOp::create(d.builder, getType(), d.get(getResult()), -getShift()));
  return success();
}

static FailureOr<std::string> compile(Compiler &compiler,
                                      const llvm::MemoryBuffer &file,
                                      bool differentiate) {
  compiler.getContext().loadDialect<toy::ToyDialect>();
  OwningOpRef<ModuleOp> module =
      compiler.parse(file.getBuffer(), file.getBufferIdentifier());
  auto passes = PassManager::on<ModuleOp>(&compiler.getContext());
  passes.addPass(createConvertLinalgToFritPass());
  if (differentiate)
    passes.addPass(createVjpPass());
  if (!module || failed(passes.run(*module)))
    return failure();
  return compiler.compile(*module, {.target = "cpu"});
}

static int fail(const Twine &message) {
  llvm::errs() << message << "\n";
  return 1;
}

int main(int argc, char **argv) {
  if (argc < 3)
    return fail("usage: toy-compile INPUT.mlir OUTPUT.frit [vjp]");
  auto file = llvm::MemoryBuffer::getFile(argv[1]);
  if (!file)
    return fail(Twine(argv[1]) + ": " + file.getError().message());
  Compiler compiler;
  FailureOr<std::string> module = compile(compiler, **file, argc > 3);
  if (failed(module))
    return fail(compiler.takeDiagnostics());
  if (!(std::ofstream(argv[2], std::ios::binary) << *module << std::flush))
    return fail("cannot write " + Twine(argv[2]));
  return 0;
}
