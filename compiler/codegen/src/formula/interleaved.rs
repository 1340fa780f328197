//! Accesses that take turns in one run of memory, as the three colours of pixels do.
//!
//! With `i` along the lanes, each of `x[3*i]`, `x[3*i + 1]` and `x[3*i + 2]` is strided. Together
//! they are one run of three vectors, which is loaded or stored whole, and shuffled in registers.

use super::{Access, Formula, Node, Store, Term};
use tenon_index::Var;

/// The longest stride of a group. The shuffles grow with its square.
pub const WIDEST_INTERLEAVING: i64 = 8;
/// The same for elements of under four bytes, whose shuffles cannot cross a register freely. They
/// may have the longest too, whose groups never straddle two registers.
const WIDEST_NARROW_INTERLEAVING: i64 = 4;

/// Accesses whose addresses differ by less than their common stride.
pub struct Interleaved {
    /// The access with the lowest address.
    pub first: Access,
    pub stride: i64,
    /// The position of each among those that were given, and its offset from the first, in the
    /// order of memory.
    pub members: Vec<(usize, i64)>,
}

impl Interleaved {
    /// Whether the access at this position is a member.
    pub fn has(&self, position: usize) -> bool {
        self.members.iter().any(|&(member, _)| member == position)
    }
}

impl Formula {
    /// The groups of several loads among `terms`, along `counter`.
    pub fn interleaved_loads(&self, terms: &[Term], counter: &Var) -> Vec<Interleaved> {
        let loads = terms
            .iter()
            .enumerate()
            .filter_map(|(at, &term)| match self.node(term) {
                Node::Load(access) => Some((at, access)),
                _ => None,
            });
        let mut groups = self.interleaved(loads.collect(), counter);
        groups.retain(|group| group.members.len() > 1);
        groups
    }

    /// Whether both are loads, of which `next` reads the element after that of `first`.
    pub fn is_next_load(&self, first: Term, next: Term) -> bool {
        let (Node::Load(first), Node::Load(next)) = (self.node(first), self.node(next)) else {
            return false;
        };
        let address = &first.address + 1;
        *next
            == Access {
                address,
                ..first.clone()
            }
    }

    /// The groups of stores that leave no gap, along `counter`.
    pub fn interleaved_stores(&self, stores: &[Store], counter: &Var) -> Vec<Interleaved> {
        let places = stores.iter().map(|store| &store.to).enumerate();
        let mut groups = self.interleaved(places.collect(), counter);
        groups.retain(|group| {
            group
                .members
                .iter()
                .map(|&(_, offset)| offset)
                .eq(0..group.stride)
        });
        groups
    }

    fn interleaved(&self, mut accesses: Vec<(usize, &Access)>, counter: &Var) -> Vec<Interleaved> {
        accesses.sort_by_key(|(_, access)| access.address.constant());
        let mut groups: Vec<Interleaved> = Vec::new();
        for (position, access) in accesses {
            let is_narrow = self.buffers[access.buffer].element.bytes() < 4;
            let can_shuffle = |stride: i64| match stride {
                2..=WIDEST_NARROW_INTERLEAVING | WIDEST_INTERLEAVING => true,
                _ => !is_narrow && (2..WIDEST_INTERLEAVING).contains(&stride),
            };
            let stride = self
                .stride(&access.address, counter)
                .and_then(|stride| stride.as_constant());
            let Some(stride) =
                stride.filter(|&stride| can_shuffle(stride) && access.guard == Term::TRUE)
            else {
                continue;
            };
            let joined = groups.iter_mut().find_map(|group| {
                let first = &group.first;
                let offset = (&access.address - &first.address).as_constant()?;
                let is_beside = (first.buffer, first.after) == (access.buffer, access.after)
                    && (0..stride).contains(&offset);
                is_beside.then_some((group, offset))
            });
            match joined {
                Some((group, offset)) => group.members.push((position, offset)),
                None => groups.push(Interleaved {
                    first: access.clone(),
                    stride,
                    members: vec![(position, 0)],
                }),
            }
        }
        groups
    }
}
