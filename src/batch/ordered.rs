//! A parallel map over a stream whose results arrive in the stream's order, with bounded memory.

use rayon::ThreadPool;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// How far each thread may run ahead of a slow item before it waits.
const LEAD_PER_THREAD: usize = 128;

struct Sink<T, F> {
    next: usize,
    early: BTreeMap<usize, T>,
    waiting: usize,
    consume: F,
}

/// Gives each thread a state `S` of its own. Returns `Break` if `consume` did.
pub(crate) fn map<I: Iterator + Send, S: Default, T: Send>(
    pool: Option<&ThreadPool>,
    mut items: I,
    work: impl Fn(I::Item, &mut S) -> T + Sync,
    mut consume: impl FnMut(T) -> ControlFlow<()> + Send,
) -> ControlFlow<()> {
    let Some(pool) = pool else {
        let mut state = S::default();
        return items.try_for_each(|item| consume(work(item, &mut state)));
    };
    let window = LEAD_PER_THREAD * pool.current_num_threads();
    let items = Mutex::new(items.fuse().enumerate());
    let sink = Mutex::new(Sink { next: 0, early: BTreeMap::new(), waiting: 0, consume });
    let (stopped, room) = (AtomicBool::new(false), Condvar::new());
    let is_stopped = || stopped.load(Ordering::Relaxed);
    let worker = || {
        let _on_panic = OnPanic(|| {
            let _sink = lock(&sink);
            stopped.store(true, Ordering::Relaxed);
            room.notify_all();
        });
        let mut state = S::default();
        while !is_stopped() {
            let Some((index, item)) = lock(&items).next() else { break };
            let result = work(item, &mut state);
            let mut sink = lock(&sink);
            if index == sink.next {
                let mut due = Some(result);
                while let Some(result) = due.filter(|_| !is_stopped()) {
                    if (sink.consume)(result).is_break() {
                        stopped.store(true, Ordering::Relaxed);
                    }
                    let next = sink.next + 1;
                    (sink.next, due) = (next, sink.early.remove(&next));
                }
                if sink.waiting > 0 {
                    room.notify_all();
                }
            } else {
                sink.early.insert(index, result);
                sink.waiting += 1;
                let is_full = |sink: &mut Sink<T, _>| sink.early.len() >= window && !is_stopped();
                room.wait_while(sink, is_full).unwrap_or_else(PoisonError::into_inner).waiting -= 1;
            }
        }
    };
    pool.scope(|scope| (0..pool.current_num_threads()).for_each(|_| scope.spawn(|_| worker())));
    if is_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the other threads from waiting for an item that will never come.
struct OnPanic<F: Fn()>(F);

impl<F: Fn()> Drop for OnPanic<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicUsize;

    fn pool() -> ThreadPool {
        rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap()
    }

    #[test]
    fn a_slow_item_neither_loses_its_place_nor_lets_the_others_pile_up() {
        let (done, mut seen, window) = (AtomicUsize::new(0), Vec::new(), 3 * LEAD_PER_THREAD);
        let work = |item: usize, _: &mut ()| {
            while item == 0 && done.load(Ordering::SeqCst) < window {
                std::thread::yield_now();
            }
            (item, done.fetch_add(1, Ordering::SeqCst))
        };
        let flow = map(Some(&pool()), 0..3 * window, work, |result| {
            seen.push(result);
            ControlFlow::Continue(())
        });
        assert!(flow.is_continue() && seen.iter().map(|result| result.0).eq(0..3 * window));
        assert!(seen[0].1 <= window + 2);
    }

    #[test]
    fn a_break_ends_an_endless_stream() {
        let mut last = 0;
        let consume = |item| {
            last = item;
            if item == 100 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        assert!(map(Some(&pool()), 0.., |item: u64, _: &mut ()| item, consume).is_break());
        assert_eq!(last, 100);
    }

    #[test]
    #[should_panic = "seven"]
    fn a_panic_ends_an_endless_stream() {
        let work = |item: u64, _: &mut ()| assert!(item != 7, "seven");
        let _ = map(Some(&pool()), 0.., work, |()| ControlFlow::Continue(()));
    }
}
