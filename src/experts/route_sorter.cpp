#include "experts/route_sorter.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace spillway {
namespace {

// So few are sorted before a count of each expert's could be made.
constexpr size_t kFewRoutes = 16;

}  // namespace

void RouteSorter::sort(std::span<Route> routes) {
  if (routes.size() <= kFewRoutes) {
    std::ranges::sort(routes, {}, &Route::expert);
    return;
  }
  std::ranges::fill(end_, 0);
  for (const Route& route : routes) ++end_[route.expert];
  std::exclusive_scan(end_.begin(), end_.end(), next_.begin(), size_t{0});
  std::inclusive_scan(end_.begin(), end_.end(), end_.begin());
  // Each swap puts one route in its expert's run for good. The route that it displaces is left for
  // the next sweep, so that no swap waits for the one before.
  for (size_t left = routes.size(); left > 0;) {
    for (size_t expert = 0; expert < end_.size(); ++expert) {
      for (size_t i = next_[expert]; i < end_[expert]; ++i, --left) {
        std::swap(routes[i], routes[next_[routes[i].expert]++]);
      }
    }
  }
}

}  // namespace spillway
