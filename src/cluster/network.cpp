#include "cluster/network.hpp"

#include "base/error.hpp"
#include "base/files.hpp"

#include <dlfcn.h>

namespace chorus::cluster {

std::unique_ptr<Network> connect(const Network::Settings& settings) {
    const std::filesystem::path folder =
        module_containing(reinterpret_cast<const void*>(&connect)).parent_path();
    for (const std::filesystem::path& place : {folder, folder.parent_path() / "lib"}) {
        const std::filesystem::path file = place / "libchorus-mpi.so";
        if (file_stamp(file).empty()) continue;
        // Global, since some MPIs load plug-ins that expect to find their symbols.
        void* const module = ::dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
        void* const entry = module == nullptr ? nullptr : ::dlsym(module, connect_symbol);
        if (entry == nullptr) fail("cannot join a cluster: {}", ::dlerror());
        try {
            return std::unique_ptr<Network>(reinterpret_cast<Connect*>(entry)(settings));
        } catch (const std::runtime_error& error) {
            fail("cannot join a cluster: {}", error.what());
        }
    }
    fail("cannot join a cluster: {} has no libchorus-mpi.so. Build Chorus where MPI is installed",
         folder.string());
}

}  // namespace chorus::cluster
