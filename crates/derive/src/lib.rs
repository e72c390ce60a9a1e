//! `#[derive(Trace)]`. Use it through the crate `tidemark`, which documents and tests it.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Field, Fields, Result, parse_macro_input, parse_quote};

/// Implements `Trace` for a struct or an enum. A field marked `#[trace(skip)]` may have any type that is `Send`.
#[proc_macro_derive(Trace, attributes(trace))]
pub fn derive_trace(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let variants: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            let path = |name| quote!(Self::#name);
            data.variants.iter().map(|variant| (path(&variant.ident), &variant.fields)).collect()
        }
        Data::Union(data) => {
            return Err(Error::new_spanned(data.union_token, "a union cannot derive `Trace`"));
        }
    };

    let mut arms = Vec::new();
    let mut destructors = Vec::new();
    let mut traced_types = TokenStream::new();
    for (path, fields) in variants {
        let mut patterns = Vec::new();
        let mut visits = Vec::new();
        for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            let ty = &field.ty;
            if is_skipped(field)? {
                patterns.push(quote!(#member: _));
                destructors.push(quote!(::tidemark::derived::skipped_needs_drop::<#ty>()));
            } else {
                let binding = format_ident!("__field{index}");
                patterns.push(quote!(#member: ref mut #binding));
                visits.push(quote!(unsafe { ::tidemark::Trace::relocate(#binding, __to) };));
                destructors.push(quote!(<#ty as ::tidemark::Trace>::HAS_DESTRUCTOR));
                traced_types.extend(quote!(#ty));
            }
        }
        arms.push(quote!(#path { #(#patterns),* } => { #(#visits)* }));
    }

    for parameter in input.generics.type_params_mut() {
        if mentions(traced_types.clone(), &parameter.ident) {
            parameter.bounds.push(parse_quote!(::tidemark::Trace));
        } else {
            parameter.bounds.push(parse_quote!(::core::marker::Send));
            parameter.bounds.push(parse_quote!('static));
        }
    }
    let name = &input.ident;
    let (parameters, arguments, conditions) = input.generics.split_for_impl();
    let mut drop_guard = TokenStream::new();
    if !traced_types.is_empty() {
        // This conflicts with a blanket implementation if the type implements `Drop`.
        drop_guard = quote! {
            impl #parameters ::tidemark::derived::TracedTypeMustNotImplementDrop for #name #arguments #conditions {}
        };
    } else {
        destructors.push(quote!(::core::mem::needs_drop::<Self>()));
    }
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::tidemark::Trace for #name #arguments #conditions {
            const HAS_DESTRUCTOR: bool = #(#destructors)||*;

            #[inline]
            unsafe fn relocate(&mut self, __to: ::tidemark::derived::Location) {
                match *self { #(#arms)* }
            }
        }
        #drop_guard
    })
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}

fn is_skipped(field: &Field) -> Result<bool> {
    let mut skipped = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("trace")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("skip") {
                return Err(option.error("the only option is `#[trace(skip)]`"));
            }
            skipped = true;
            Ok(())
        })?;
    }
    Ok(skipped)
}
