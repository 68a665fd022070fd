//! Moves of words, and copies of boxes.

use super::memory::Pointer;
use super::{Frame, Machine, Outcome, boxes};
use crate::ir::{Function, Mode, Queue, Transfer, Word};

/// A copy that has not been awaited.
pub struct Queued {
    /// `None` for the loads.
    queue: Option<i64>,
    /// Each one's target and source.
    cells: Vec<[Pointer; 2]>,
    bytes: usize,
    /// How many groups have ended since it began.
    age: i64,
}

impl Machine<'_> {
    pub(super) fn move_word(&mut self, frame: &Frame, to: &Word, from: &Word) -> Outcome {
        let Function { buffers, dag, .. } = frame.function;
        let cells = [to, from]
            .iter()
            .find_map(|word| buffers[&word.0].word(dag))
            .unwrap_or(1) as usize;
        self.values.forget();
        let [target, source] = [to, from].map(|word| self.place(frame, word.0, &word.1, cells));
        let (source, bytes) = (source?, buffers[&to.0].element.bytes());
        (0..cells).try_for_each(|cell| {
            self.memory
                .touch(source.plus(cell * bytes), frame.thread, false)
        })?;
        let word = self.memory.take(source, cells * bytes)?;
        self.memory.put(target?, &word)
    }

    pub(super) fn copy(
        &mut self,
        frame: &Frame,
        Transfer {
            cells,
            to,
            from,
            mode,
        }: &Transfer,
    ) -> Outcome {
        let cells = boxes::cells(&self.limits(frame, cells)?);
        let [targets, sources] = [to, from].map(|view| self.places(frame, view, &cells));
        let cells = Vec::from_iter(targets?.into_iter().zip(sources?).map(<[Pointer; 2]>::from));
        let bytes = frame.function.buffers[&to.0].element.bytes();
        let Mode::Queued(queue) = mode else {
            return self.memory.copy(&cells, bytes);
        };
        for [target, _] in &cells {
            self.memory.touch(*target, frame.thread, true)?;
            self.memory.spoil(*target, bytes)?;
        }
        let queue = self.queue(frame, *queue)?;
        self.queued.entry(frame.thread).or_default().push(Queued {
            queue,
            cells,
            bytes,
            age: 0,
        });
        Ok(())
    }

    /// Makes the copies that are awaited.
    pub(super) fn land(&mut self, frame: &Frame, awaited: Queue) -> Outcome {
        let queue = self.queue(frame, awaited)?;
        let left = if let Queue::OlderLoads(left) = awaited {
            left
        } else {
            0
        };
        let is_due = |copy: &mut Queued| {
            copy.age += i64::from(copy.queue == queue);
            copy.queue == queue && copy.age > left
        };
        for Queued { cells, bytes, .. } in self
            .queued
            .entry(frame.thread)
            .or_default()
            .extract_if(.., is_due)
        {
            cells
                .iter()
                .try_for_each(|[target, _]| self.memory.touch(*target, frame.thread, true))?;
            self.memory.copy(&cells, bytes)?;
        }
        Ok(())
    }

    fn queue(&mut self, frame: &Frame, queue: Queue) -> Outcome<Option<i64>> {
        match queue {
            Queue::Loads | Queue::OlderLoads(_) => Ok(None),
            Queue::Stores(which) => self.integer(frame, which).map(Some),
        }
    }
}
