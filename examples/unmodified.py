"""An ordinary PyOpenCL program. To use every device: chorus run python3 examples/unmodified.py"""

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void collatz(global int* steps) {
    int count = 0;
    for (ulong n = get_global_id(0) + 1; n != 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2;
    steps[get_global_id(0)] = count;
}
"""


def main() -> None:
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    steps = np.empty(1_000_000, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, steps.nbytes)
    cl.Program(context, SOURCE).build().collatz(queue, steps.shape, None, buffer)
    cl.enqueue_copy(queue, steps, buffer)
    print(f"On {context.devices[0].name}:")
    print(f"up to a million, {steps.argmax() + 1} takes the most Collatz steps, {steps.max()}")


if __name__ == "__main__":
    main()
