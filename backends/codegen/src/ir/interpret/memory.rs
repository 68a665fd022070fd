//! The interpreter's memory: blocks of bytes, and which thread last touched each cell of scratch.

use std::collections::{HashMap, VecDeque};

use spaces::HostArray;
use spaces::arithmetic::{Number, cast};
use spaces::program::{Element, TableValues};

use super::{Outcome, fault};
use crate::ir::{Module, Space};

/// A float of such bytes is NaN.
const GARBAGE: u8 = 0xff;
const SCRATCH: usize = 0;

#[derive(Clone, Copy, PartialEq)]
pub struct Pointer {
    block: usize,
    offset: usize,
}

impl Pointer {
    pub fn scratch(offset: usize) -> Self {
        Self {
            block: SCRATCH,
            offset,
        }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self {
            offset: self.offset + bytes,
            ..self
        }
    }
}

enum Block {
    Bytes(Vec<u8>),
    Stream(VecDeque<Vec<u8>>),
}

/// Since the last barrier.
#[derive(Default)]
struct Touches {
    writer: Option<[i64; 3]>,
    /// Two are enough to show that one is not the writer.
    readers: [Option<[i64; 3]>; 2],
}

pub struct Memory {
    blocks: Vec<Block>,
    /// For each device and ring, the block of each slot.
    rings: Vec<Vec<Vec<usize>>>,
    tables: Vec<usize>,
    touches: HashMap<usize, Touches>,
}

impl Memory {
    pub fn new(module: &Module, arrays: &[HostArray]) -> Self {
        let mut blocks = vec![Block::Bytes(Vec::new())];
        let mut add = |bytes: Vec<u8>| {
            blocks.push(Block::Bytes(bytes));
            blocks.len() - 1
        };
        let devices = module
            .driver
            .buffers
            .values()
            .map(|buffer| match buffer.space {
                Space::Main { device, .. } => device,
                _ => 0,
            });
        let mut rings = vec![Vec::new(); 1 + devices.max().unwrap_or(0)];
        for (device, rings) in rings.iter_mut().enumerate() {
            for (number, ring) in module.rings.iter().enumerate() {
                let contents = |slot: usize| match device == 0 && slot < ring.given {
                    true => arrays[number].bytes()[slot * ring.bytes..][..ring.bytes].to_vec(),
                    false => vec![GARBAGE; ring.bytes],
                };
                rings.push(Vec::from_iter((0..ring.slots).map(contents).map(&mut add)));
            }
        }
        let tables = module.tables.iter().map(|(table, element)| {
            let numbers: Vec<Number> = match &table.values {
                TableValues::Int(values) => values.iter().copied().map(Number::Int).collect(),
                TableValues::Float(values) => values.iter().copied().map(Number::Float).collect(),
            };
            add(numbers
                .into_iter()
                .flat_map(|number| encode(*element, number).into_iter().take(element.bytes()))
                .collect())
        });
        Self {
            tables: tables.collect(),
            blocks,
            rings,
            touches: HashMap::new(),
        }
    }

    /// Gives the caller its levels.
    pub fn finish(&mut self, module: &Module, arrays: &mut [HostArray]) -> Outcome {
        for (number, (array, ring)) in arrays.iter_mut().zip(&module.rings).enumerate() {
            for (slot, level) in array.bytes_mut().chunks_mut(ring.bytes).enumerate() {
                level.copy_from_slice(self.bytes(self.slot(0, number, slot), ring.bytes)?);
            }
        }
        Ok(())
    }

    pub fn slot(&self, device: usize, ring: usize, slot: usize) -> Pointer {
        let slots = &self.rings[device][ring];
        Pointer {
            block: slots[slot % slots.len()],
            offset: 0,
        }
    }

    pub fn table(&self, table: usize) -> Pointer {
        Pointer {
            block: self.tables[table],
            offset: 0,
        }
    }

    pub fn rotate(&mut self, ring: usize, slots: usize, by: usize) {
        self.rings
            .iter_mut()
            .for_each(|rings| rings[ring][..slots].rotate_left(by % slots));
    }

    /// So many bytes or else a stream, in the place of the `old` if there is one.
    pub fn allocate(
        &mut self,
        old: Option<Pointer>,
        bytes: Option<usize>,
        is_zeroed: bool,
    ) -> Pointer {
        let new = bytes.map_or(Block::Stream(VecDeque::new()), |bytes| {
            Block::Bytes(vec![if is_zeroed { 0 } else { GARBAGE }; bytes])
        });
        let block = old.map_or(self.blocks.len(), |old| old.block);
        self.blocks
            .splice(block..self.blocks.len().min(block + 1), [new]);
        Pointer { block, offset: 0 }
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// Frees all but the first blocks.
    pub fn release(&mut self, kept: usize) -> Outcome {
        match self
            .blocks
            .drain(kept..)
            .any(|block| matches!(block, Block::Stream(words) if !words.is_empty()))
        {
            true => fault("words are left in a stream".into()),
            false => Ok(()),
        }
    }

    pub fn clear_scratch(&mut self) {
        self.blocks[SCRATCH] = Block::Bytes(Vec::new());
        self.synchronise();
    }

    pub fn synchronise(&mut self) {
        self.touches.clear();
    }

    pub fn load(&mut self, cell: Pointer, element: Element, thread: [i64; 3]) -> Outcome<Number> {
        self.touch(cell, thread, false)?;
        let mut word = [0; 8];
        word[..element.bytes()].copy_from_slice(self.bytes(cell, element.bytes())?);
        let bits = u64::from_le_bytes(word);
        Ok(match element {
            Element::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Element::F64 => Number::Float(f64::from_bits(bits)),
            _ => Number::Int(element.wrap(bits as i64)),
        })
    }

    pub fn store(
        &mut self,
        cell: Pointer,
        element: Element,
        value: Number,
        thread: [i64; 3],
    ) -> Outcome {
        self.touch(cell, thread, true)?;
        self.put(cell, &encode(element, value)[..element.bytes()])
    }

    /// Each pair has a target and a source.
    pub fn copy(&mut self, cells: &[[Pointer; 2]], bytes: usize) -> Outcome {
        cells.iter().try_for_each(|[to, from]| {
            self.take(*from, bytes)
                .and_then(|cell| self.put(*to, &cell))
        })
    }

    pub fn spoil(&mut self, cell: Pointer, bytes: usize) -> Outcome {
        self.bytes(cell, bytes).map(|bytes| bytes.fill(GARBAGE))
    }

    pub fn take(&mut self, from: Pointer, bytes: usize) -> Outcome<Vec<u8>> {
        match &mut self.blocks[from.block] {
            Block::Stream(words) => words
                .pop_front()
                .map_or_else(|| fault("a stream has run dry".into()), Ok),
            Block::Bytes(_) => self.bytes(from, bytes).map(|bytes| bytes.to_vec()),
        }
    }

    pub fn put(&mut self, to: Pointer, word: &[u8]) -> Outcome {
        match &mut self.blocks[to.block] {
            Block::Stream(words) => words.push_back(word.to_vec()),
            Block::Bytes(_) => self.bytes(to, word.len())?.copy_from_slice(word),
        }
        Ok(())
    }

    /// Scratch grows as it is used: whether it fits is for a schedule to say.
    fn bytes(&mut self, Pointer { block, offset }: Pointer, count: usize) -> Outcome<&mut [u8]> {
        let Block::Bytes(bytes) = &mut self.blocks[block] else {
            return fault("a stream is subscripted".into());
        };
        if block == SCRATCH && bytes.len() < offset + count {
            bytes.resize(offset + count, GARBAGE);
        }
        bytes
            .get_mut(offset..offset + count)
            .map_or_else(|| fault("a buffer is larger than its memory".into()), Ok)
    }

    pub fn touch(&mut self, cell: Pointer, thread: [i64; 3], writes: bool) -> Outcome {
        if cell.block != SCRATCH {
            return Ok(());
        }
        let Touches { writer, readers } = self.touches.entry(cell.offset).or_default();
        let is_other = |known: &Option<[i64; 3]>| known.is_some_and(|known| known != thread);
        if is_other(writer) || writes && readers.iter().any(is_other) {
            return fault(format!("threads race for byte {} of scratch", cell.offset));
        }
        let own = if writes {
            writer
        } else {
            &mut readers[usize::from(is_other(&readers[0]))]
        };
        *own = Some(thread);
        Ok(())
    }
}

fn encode(element: Element, value: Number) -> [u8; 8] {
    match (cast(element, value), element) {
        (Number::Float(x), Element::F32) => u64::from((x as f32).to_bits()).to_le_bytes(),
        (Number::Float(x), _) => x.to_le_bytes(),
        (Number::Int(n), _) => n.to_le_bytes(),
    }
}
