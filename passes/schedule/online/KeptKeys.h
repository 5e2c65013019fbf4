// What the index algebra can prove about the masks of an online reduction.
//
// Each comparison of positions is in turn taken to be true, and to be false. If
// constant folding then leaves every term zero, a key matters only where the
// comparison has the other value. So a causal mask, a window and a pad are all
// found, however they are spelled.

#ifndef FRIT_PASSES_SCHEDULE_ONLINE_KEPTKEYS_H
#define FRIT_PASSES_SCHEDULE_ONLINE_KEPTKEYS_H

#include "passes/analysis/Online.h"
#include "passes/schedule/tiles/Tile.h"

namespace frit {

class KeptKeys {
public:
  KeptKeys(Formula &formula, const OnlineReduction &online);

  /// The tiles of `size` keys that matter to some of `queries`: the first, and
  /// how many there are. There is at least one.
  std::pair<IndexExpr, IndexExpr>
  findTiles(const Point &batch, const TileSide &queries, int64_t size) const;
  /// What must hold for some of `keys` to matter to some of `queries`.
  Conditions keepSome(const Point &batch, const TileSide &queries,
                      const TileSide &keys) const;
  /// Where this holds no key is masked, and `withoutMasks` may be used.
  Conditions keepAll(const Point &batch, const TileSide &queries,
                     const TileSide &keys) const;
  const Node *withoutMasks(const Node *node);

  /// Whether later queries have more keys, as under a causal mask.
  bool growsWithQueries() const;

private:
  IndexExpr getExtreme(IndexExpr condition, const Point &batch,
                       const TileSide &queries, IndexExpr key,
                       bool greatest) const;

  Formula &formula;
  const OnlineReduction &online;
  /// Each is linear in the query and the key, and holds for a key that matters.
  Conditions kept;
  llvm::DenseMap<const Node *, const Node *> unmasked;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_ONLINE_KEPTKEYS_H
