package gpu

import "path/filepath"

// DriverFiles lists the libraries and programs that must be of the same version as the kernel's driver, and so have to
// come from this machine whatever system a task runs in. Only NVIDIA has such files.
func (g *Grant) DriverFiles() []string {
	if g.Vendor != NVIDIA || len(g.Devices) == 0 {
		return nil
	}
	return driverFiles("/")
}

// driverFolders are where distributions, WSL and container platforms put the driver.
var driverFolders = [...]string{
	"usr/lib64", "usr/lib/*-linux-gnu", "usr/lib", "usr/lib/wsl/lib", "usr/bin", "usr/local/nvidia/lib64", "usr/local/nvidia/bin",
}

func driverFiles(root string) (paths []string) {
	seen := map[string]bool{}
	for _, folder := range driverFolders {
		for _, pattern := range [...]string{"libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*", "libnvcuvid.so*", "nvidia-smi"} {
			found, _ := filepath.Glob(filepath.Join(root, folder, pattern)) // the patterns are valid
			for _, path := range found {
				// The first folder that has a name wins, which passes over the libraries of 32 bits.
				if name := filepath.Base(path); !seen[name] && filepath.Base(filepath.Dir(path)) != "i386-linux-gnu" {
					paths, seen[name] = append(paths, path), true
				}
			}
		}
	}
	return paths
}
