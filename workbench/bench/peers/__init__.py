"""The libraries that our kernels race. None of them is imported until it runs."""

from workbench.bench.peers import grouped, packed, tiling, window
from workbench.bench.peers.peer import Peer
from workbench.ops import Case, Target

__all__ = ["Peer", "peers_of"]

_BY_OP = {
    "grouped_backward": grouped.peers,
    "tile": tiling.peers,
    "untile": tiling.peers,
    "gather": window.gather_peers,
    "correlate": window.correlate_peers,
    "pool": window.pool_peers,
    "read_lines": packed.read_peers,
    "scaled_matvec": packed.scaled_peers,
    "dequantize": packed.decode_peers,
    "quant_matvec": packed.blocks_peers,
}


def peers_of(case: Case, target: Target) -> dict[str, Peer]:
    """Those that can do this case on such a card, by name. The case may be blank."""
    listed = _BY_OP[case.op.name](case, target) if case.op.name in _BY_OP else ()
    return {peer.name: peer for peer in listed}
