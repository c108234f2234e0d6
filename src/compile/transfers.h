// The copies between host and device, and an order of steps in which the two seldom take turns.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tiercel {

/// For a graph whose nodes are placed: sets each value's place, and copies those that are read
/// elsewhere. A value crosses at most once in a run, and a constant only when the program is made.
/// Inputs are taken wherever the caller has them, and outputs stay where they are computed.
void add_transfers(Graph& graph);

/// As `Graph::schedule`, but each side does all that it can before the other goes on. That leaves
/// long stretches of device steps to replay, and few waits.
std::vector<NodeId> schedule_in_turns(const Graph& graph);

}  // namespace tiercel
