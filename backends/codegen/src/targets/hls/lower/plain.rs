//! Plain loops on device memory.

use spaces::program::Source;

use super::{Buffers, Builder};
use crate::expr::{Dag, Id};
use crate::ir::{Call, Function, LoopKind, Stmt, Store};
use crate::lower;
use crate::targets::hls::design::{Layout, Unit};
use crate::targets::hls::stage::Form;

/// It takes its ports in order.
pub fn task(cx: &mut Builder, unit: &Unit, ports: &[usize]) -> Call {
    let (design, stage, mut buffers) = (
        cx.design,
        &cx.design.fusion_plan.stages[unit.stage],
        Buffers::default(),
    );
    let (targets, read) = (
        stage.outputs.iter().map(|output| output.target),
        stage.sources.len(),
    );
    for (number, stem) in cx
        .stems(stage.sources.iter().copied().chain(targets))
        .into_iter()
        .enumerate()
    {
        let name = cx.local(&stem, if number < read { "_from" } else { "_to" });
        buffers.put(number, cx.port(&name, ports[number]));
    }
    let padded = |dag: &mut Dag, number: usize, at: &[Id]| {
        let Layout::Rows(cells) = &design.stores[design.ports[ports[number]].store].layout else {
            unreachable!("only tiled tasks have arrays in tile order");
        };
        Vec::from_iter(
            at.iter()
                .zip(cells)
                .map(|(subscript, span)| dag.offset(*subscript, -span.lo)),
        )
    };
    let values = cx
        .context
        .replace_reads(&stage.values(), |context, old, source, at| {
            let Some(number) = stage.sources.iter().position(|own| *own == source) else {
                return Some(context.guarded_read(old, source, at));
            };
            let (at, dag) = (context.guard(source, at), &mut context.graph.dag);
            let at = padded(dag, number, &at);
            Some(dag.read(dag.ty(old), Source::Temporary(number), at))
        });
    let values = cx.context.specialise(&stage.domain, &values);
    let store = |(number, (output, value)): (usize, (&crate::targets::hls::stage::Output, Id))| {
        Store::new(
            Source::Temporary(number),
            padded(cx.dag(), number, &output.at),
            value,
        )
    };
    let stores = (read..)
        .zip(stage.outputs.iter().zip(values))
        .map(store)
        .collect();
    let indices = Vec::from_iter(stage.indices.iter().map(|index| cx.local(index, "")));
    let mut body = lower::plain(
        &indices,
        &Vec::from_iter(stage.domain.iter().map(|span| span.limits(cx.dag()))),
        stores,
    );
    if matches!(&stage.form, Form::Plain(plain) if plain.datapath.looping == 0.0) {
        pipeline_innermost(&mut body[0]);
    }
    let task = Function {
        about: format!("Computes {} straight from device memory.", stage.name),
        ..buffers.function((0..ports.len()).map(Source::Temporary), body)
    };
    cx.define_task(&format!("compute_{}", stage.name), unit, task, &indices)
}

fn pipeline_innermost(nest: &mut Stmt) {
    match nest {
        Stmt::For(_, body) if matches!(body[..], [Stmt::For(..)]) => {
            pipeline_innermost(&mut body[0])
        }
        Stmt::For(header, _) => {
            header.kind = LoopKind::Pipelined {
                interval: None,
                flushes: false,
            }
        }
        _ => {}
    }
}
