#include "experts/route_sorter.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace spillway {

void RouteSorter::sort(std::span<Route> routes) {
  std::ranges::fill(end_, 0);
  for (const Route& route : routes) ++end_[route.expert];
  std::exclusive_scan(end_.begin(), end_.end(), next_.begin(), size_t{0});
  std::inclusive_scan(end_.begin(), end_.end(), end_.begin());
  for (size_t expert = 0; expert < end_.size(); ++expert) {
    // Each swap puts one route in its expert's run for good.
    while (next_[expert] < end_[expert]) {
      Route& route = routes[next_[expert]];
      std::swap(route, routes[next_[route.expert]++]);
    }
  }
}

}  // namespace spillway
