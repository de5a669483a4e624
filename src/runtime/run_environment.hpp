#pragma once

namespace chorus {

/// Set by `chorus run`, to the folder that registers the driver and collects each process's figures.
inline constexpr const char* run_folder_variable = "CHORUS_RUN_FOLDER";

}  // namespace chorus
