//! Worker threads in lanes, each lane with a limit. A worker starts on demand and ends when its lane is empty, so an
//! idle run has none.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::lock;

pub struct Pool<T> {
    lanes: Arc<Mutex<FxHashMap<usize, Lane<T>>>>,
}

struct Lane<T> {
    workers: usize,
    waiting: VecDeque<T>,
}

impl<T: Send + 'static> Pool<T> {
    pub fn new() -> Self {
        Self { lanes: Arc::default() }
    }

    /// Has `work` called with `item`, after the lane's earlier items have begun. `work` must not panic, and must be the
    /// same for all of a lane's items. Fails, and drops the item, only if the lane has no worker and none can start.
    pub fn submit(
        &self,
        (number, limit): (usize, usize),
        item: T,
        work: impl Fn(T) + Send + 'static,
    ) -> io::Result<()> {
        let mut lanes = lock(&self.lanes);
        let lane = lanes.entry(number).or_insert_with(|| Lane { workers: 0, waiting: VecDeque::new() });
        if lane.workers < limit {
            let lanes = Arc::clone(&self.lanes);
            let worker = move || std::iter::from_fn(|| next_or_leave(&lanes, number)).for_each(work);
            match std::thread::Builder::new().name("worker".into()).spawn(worker) {
                Ok(_) => lane.workers += 1,
                Err(error) if lane.workers == 0 => return Err(error),
                Err(_) => {}
            }
        }
        lane.waiting.push_back(item);
        Ok(())
    }
}

/// One step under the lock, so that no item is left behind by a worker that is about to end.
fn next_or_leave<T>(lanes: &Mutex<FxHashMap<usize, Lane<T>>>, number: usize) -> Option<T> {
    let mut lanes = lock(lanes);
    let lane = lanes.get_mut(&number)?;
    let next = lane.waiting.pop_front();
    lane.workers -= usize::from(next.is_none());
    next
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, Sender, channel};

    use super::*;

    /// Says that it has begun, and then waits to be let go.
    type Item = (u32, Sender<u32>, Receiver<()>);

    fn work((number, begun, gate): Item) {
        begun.send(number).unwrap();
        let _ = gate.recv();
    }

    #[test]
    fn a_full_lane_holds_back_its_own_items_and_no_others() {
        let (pool, (begun, order)) = (Pool::new(), channel());
        let submit = |lane, number| {
            let (open, gate) = channel();
            pool.submit((lane, 1), (number, begun.clone(), gate), work).unwrap();
            open
        };
        let (first, _second) = (submit(0, 1), submit(0, 2));
        assert_eq!(order.recv(), Ok(1));
        let _other = submit(1, 3);
        assert_eq!(order.recv(), Ok(3));
        drop(first);
        assert_eq!(order.recv(), Ok(2));
    }
}
