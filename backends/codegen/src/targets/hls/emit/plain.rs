//! Plain loops on device memory.

use spaces::program::{Source, Type};

use super::{Callee, Emitter, Parameter, Timing};
use crate::expr::{Id, Span, Var};
use crate::print::Block;
use crate::targets::hls::design::Unit;
use crate::targets::hls::stage::{Context, Form};

impl Emitter<'_> {
    /// It takes its ports in order.
    pub(super) fn plain(&mut self, unit: &Unit, ports: &[usize]) -> Callee {
        let design = self.design;
        let stage = &design.fusion_plan.stages[unit.stage];
        let cells =
            |number: usize| &design.stores[design.store(&design.ports[ports[number]])].cells;
        let targets = stage.outputs.iter().map(|output| output.target);
        let sources: Vec<Source> = stage.sources.iter().copied().chain(targets).collect();
        let (mut parameters, mut buffers) = (Vec::new(), Vec::new());
        for (number, stem) in self.stems(sources.iter().copied()).into_iter().enumerate() {
            let name = self.local(
                &stem,
                if number < stage.sources.len() {
                    "_from"
                } else {
                    "_to"
                },
            );
            parameters.push(Parameter::new(&self.port_type(ports[number]), &name));
            buffers.push((number, name, self.context.element(sources[number])));
        }
        let mut roots = self
            .context
            .replace_reads(&stage.values(), |context, read, source, at| {
                let Some(number) = stage.sources.iter().position(|own| *own == source) else {
                    return Some(context.guarded_read(read, source, at));
                };
                let at = context.guard(source, at);
                let at = vec![flat(context, &at, cells(number))];
                Some(context.graph.dag.read(
                    context.graph.dag.ty(read),
                    Source::Temporary(number),
                    at,
                ))
            });
        for (number, output) in stage.outputs.iter().enumerate() {
            roots.push(flat(
                &mut self.context,
                &output.at,
                cells(stage.sources.len() + number),
            ));
        }
        let roots = self.context.specialise(&stage.domain, &roots);
        let indices: Vec<String> = stage
            .indices
            .iter()
            .map(|index| self.local(index, ""))
            .collect();
        let (mut body, texts) = self.print(&buffers, &indices, &roots);
        let (values, addresses) = texts.split_at(stage.outputs.len());
        // An array may be read and written through two ports, so every value comes before any store.
        let mut stores = Block::default();
        for (number, (value, address)) in values.iter().zip(addresses).enumerate() {
            let (_, name, element) = &buffers[stage.sources.len() + number];
            let result = self.local(name, "_value");
            body.line(format!(
                "const {} {result} = {value};",
                crate::print::c_type(*element)
            ));
            stores.line(format!("{name}[{address}] = {result};"));
        }
        body.append(stores);
        if matches!(&stage.form, Form::Plain(plain) if plain.datapath.looping == 0.0) {
            body = super::with_pragma("pipeline", body);
        }
        for (index, span) in indices.iter().zip(&stage.domain).rev() {
            let inner = std::mem::take(&mut body);
            body.braced(
                format!(
                    "for (long {index} = {}; {index} < {}; {index}++)",
                    span.lo,
                    span.hi + 1
                ),
                inner,
            );
        }
        let timing = Timing {
            needs_t: self.depends(&roots, Var::Step),
            needs_active: false,
        };
        let about = format!("Computes {} straight from device memory.", stage.name);
        self.define_task(
            &format!("compute_{}", stage.name),
            &about,
            unit,
            timing,
            parameters,
            body,
        )
    }
}

/// A cell's place in a buffer that holds `cells`.
fn flat(context: &mut Context, at: &[Id], cells: &[Span]) -> Id {
    let (mut terms, mut offset, mut pitch) = (Vec::new(), 0, 1);
    for (subscript, span) in at.iter().zip(cells).rev() {
        terms.push((*subscript, pitch));
        offset -= span.lo * pitch;
        pitch *= span.len();
    }
    context.graph.dag.linear(Type::I64, &terms, offset)
}
