#pragma once

namespace tilec::sim {

class Grid;

/// Runs every block of a grid, on the calling thread and, if the launch lasts, on others.
///
/// Blocks start in order and normally run to their end. While all of a thread's blocks are waiting on global memory it
/// starts another, up to as many as the chip could hold at once. Throws the fault of the lowest block that had one.
void run_grid(Grid& grid);

}  // namespace tilec::sim
