//! A kernel's parameters, as its PTX declares them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Parameter {
    pub(crate) bytes: usize,
    /// `None` where the PTX gives only a width.
    pub(crate) is_float: Option<bool>,
}

/// `None` if `entry` is not declared in a form that is known.
pub(crate) fn parameters(ptx: &str, entry: &str) -> Option<Vec<Parameter>> {
    let mut declarations = ptx.split(".entry").skip(1).filter_map(|rest| rest.split_once('('));
    let (list, _) = declarations.find(|(name, _)| name.trim() == entry)?.1.split_once(')')?;
    let parameter = |declaration: &str| {
        let (class, bits) = declaration.split_whitespace().find_map(|word| {
            let (class, bits) = word.strip_prefix('.')?.split_at_checked(1)?;
            Some((class, bits.parse::<usize>().ok()?))
        })?;
        let count = declaration.split(['[', ']']).nth(1).map_or(Ok(1), str::parse).ok()?;
        Some(Parameter {
            bytes: (bits / 8).checked_mul(count)?,
            is_float: (class != "b").then_some(class == "f"),
        })
    };
    list.split(',').filter(|declaration| !declaration.trim().is_empty()).map(parameter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_pointers_and_structures_are_read() {
        let ptx = ".visible .entry none()\n{}\n.visible .entry k(\n.param .u32 a,\n.param .f64 b,\n\
                   .param .u64 .ptr .align 1 c,\n.param .align 8 .b8 d[24]\n)\n{}";
        let found = parameters(ptx, "k").unwrap().into_iter().map(|own| (own.bytes, own.is_float));
        assert_eq!(
            found.collect::<Vec<_>>(),
            [(4, Some(false)), (8, Some(true)), (8, Some(false)), (24, None)]
        );
        assert_eq!((parameters(ptx, "none"), parameters(ptx, "no")), (Some(Vec::new()), None));
    }
}
