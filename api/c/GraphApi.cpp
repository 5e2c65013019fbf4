// The graphs of frit.h.
//
// Checks pointers, and turns diagnostics into a status.

#include "api/c/Artifact.h"
#include "api/c/Guard.h"
#include "api/graph/Graph.h"
#include "api/support/Recovery.h"

using namespace frit;
using runtime::publish;
using runtime::Status;

struct FritGraph : graph::Graph {};

FritStatus fritGraphCreate(FritGraph **graph) {
  FRIT_REQUIRE(graph);
  *graph = nullptr;
  return guard([&] {
    *graph = new FritGraph;
    return Status();
  });
}

void fritGraphRelease(FritGraph *graph) {
  attempt([&] { delete graph; });
}

FritStatus fritGraphAdd(FritGraph *graph, const FritOp *op,
                        const FritNode **results, size_t *numResults) {
  FRIT_REQUIRE(graph);
  FRIT_REQUIRE(op);
  FRIT_REQUIRE(op->name);
  FRIT_REQUIRE(results);
  FRIT_REQUIRE(numResults);
  for (size_t i = 0; i < op->numOperands; ++i) {
    FRIT_REQUIRE(op->operands);
    if (op->operands[i].kind == FRIT_OPERAND_STRING)
      FRIT_REQUIRE(op->operands[i].string);
  }
  return guard([&]() -> Status {
    mlir::FailureOr<llvm::ArrayRef<FritNode>> added = graph->add(*op);
    if (failed(added))
      return {FRIT_COMPILE_ERROR, graph->takeDiagnostics()};
    *results = added->data();
    *numResults = added->size();
    return {};
  });
}

FritStatus fritGraphDescribe(const FritGraph *graph, FritNode node,
                             FritNodeInfo *info) {
  FRIT_REQUIRE(graph);
  FRIT_REQUIRE(info);
  const graph::Node *found = graph->find(node);
  if (!found)
    return publish(
        {FRIT_INVALID_ARGUMENT,
         "the node is of another graph, or of a finished step or body"});
  static_assert(FRIT_DYNAMIC == mlir::ShapedType::kDynamic);
  *info = {found->getDType().getName(),
           found->isTensor() ? int32_t(found->getRank()) : -1,
           found->getShape().data()};
  return FRIT_OK;
}

FritStatus fritGraphPrint(FritGraph *graph, const FritNode *results,
                          size_t numResults, FritArtifact **artifact) {
  FRIT_REQUIRE(artifact);
  *artifact = nullptr;
  FRIT_REQUIRE(graph);
  if (numResults > 0)
    FRIT_REQUIRE(results);
  return guard([&]() -> Status {
    mlir::FailureOr<std::string> text = graph->print({results, numResults});
    if (failed(text))
      return {FRIT_COMPILE_ERROR, graph->takeDiagnostics()};
    *artifact = new FritArtifact{std::move(*text), ""};
    return {};
  });
}
